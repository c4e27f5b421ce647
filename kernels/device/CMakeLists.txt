# Each driver is a library in lib/, built where its compiler or headers are found.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_custom_target(drivers)

function(add_driver name)
  add_library(inferlab-${name} MODULE ${name}/driver.cpp ${ARGN})
  set_target_properties(inferlab-${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(inferlab-${name} PRIVATE fmt::fmt)
  add_dependencies(drivers inferlab-${name})
  set(drivers "${drivers} ${name}" PARENT_SCOPE)
endfunction()

find_package(OpenCL QUIET)
find_path(OPENCL_HPP CL/opencl.hpp)
if(OpenCL_FOUND AND OPENCL_HPP AND NOT CMAKE_CROSSCOMPILING)
  add_driver(opencl)
  file(STRINGS source/all.h sources REGEX "^#include")
  list(TRANSFORM sources REPLACE ".*device/(.*)\"" "\\1")
  inferlab_embed(source.inc opencl/prelude.h source/arguments.h source/storage.h ${sources} opencl/entry.h)
  target_include_directories(inferlab-opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(inferlab-opencl PRIVATE OpenCL::OpenCL)
endif()

find_program(INFERLAB_NVCC nvcc PATHS /usr/local/cuda/bin)
find_library(NVIDIA_DRIVER libcuda.so.1 PATHS ENV LD_LIBRARY_PATH /usr/lib/wsl/lib /usr/local/nvidia/lib64)
if(INFERLAB_NVCC AND NOT CMAKE_CROSSCOMPILING AND (NVIDIA_DRIVER OR NOT INFERLAB_HOST_ONLY))
  set(CMAKE_CUDA_COMPILER ${INFERLAB_NVCC} CACHE FILEPATH "")
  # Newer cards compile the PTX for sm_90 themselves.
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "")
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # which CMake knows from 3.25.2
  add_driver(cuda cuda/functions.cu)
  set_target_properties(inferlab-cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)
  target_compile_options(inferlab-cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--threads=2 --diag-suppress=1675
    $<$<BOOL:${INFERLAB_WERROR}>:-Werror=all-warnings>>)
  target_link_libraries(inferlab-cuda PRIVATE CUDA::cublas)
endif()

# CMake has one C++ compiler, so this one is called by hand.
find_program(INFERLAB_SYCL_COMPILER icpx)
if(INFERLAB_SYCL_COMPILER AND NOT CMAKE_CROSSCOMPILING)
  set(library ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libinferlab-sycl.so)
  cmake_path(GET INFERLAB_SYCL_COMPILER PARENT_PATH sycl_bin)
  file(GLOB kernel_source CONFIGURE_DEPENDS *.h source/*.h sycl/* ../formats/*.h)
  add_custom_command(OUTPUT ${library} DEPENDS ${kernel_source}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
    COMMAND ${INFERLAB_SYCL_COMPILER} -std=c++20 -O2 -fsycl -fp-model=precise -fsycl-device-code-split=per_kernel
      -fno-sycl-id-queries-fit-in-int -Wall -Wextra -Wno-unused-parameter $<$<BOOL:${INFERLAB_WERROR}>:-Werror>
      -shared -fPIC -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/sycl/driver.cpp -o ${library}
      -Wl,-rpath,${sycl_bin}/../lib
    COMMAND_EXPAND_LISTS)
  # conda-forge's runtime needs its own C++ library, which a program must load from the start.
  file(GLOB theirs RELATIVE ${sycl_bin}/../lib ${sycl_bin}/../lib/libstdc++.so.6.*)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
    OUTPUT_VARIABLE ours OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH ${ours} ours)
  cmake_path(GET ours FILENAME ours)
  if(theirs STRGREATER ours)
    file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
    file(CREATE_LINK ${sycl_bin}/../lib/libstdc++.so.6 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libstdc++.so.6 SYMBOLIC)
  endif()
  add_custom_target(inferlab-sycl DEPENDS ${library})
  add_dependencies(drivers inferlab-sycl)
  string(APPEND drivers " sycl")
endif()

add_library(device-kernels STATIC driver.cpp pack.cpp routes.cpp)
target_link_libraries(device-kernels PUBLIC kernels PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(driver.cpp PROPERTIES COMPILE_DEFINITIONS "INFERLAB_DRIVERS=\"${drivers}\"")
add_dependencies(device-kernels drivers)
