add_library(kernels STATIC
  cpu/blas.cpp
  cpu/scalar/kernels.cpp
  dispatch/isa.cpp
  dispatch/registry.cpp
  dispatch/route.cpp
  formats/fit.cpp
  formats/format.cpp
  formats/random.cpp)
target_link_libraries(kernels PUBLIC fmt::fmt PRIVATE ${CMAKE_DL_LIBS})
# No fused multiply-adds: decoders and the reference give the same bits on every architecture.
target_compile_options(kernels PRIVATE -ffp-contract=off -fno-trapping-math -fopenmp-simd)

pkg_check_modules(openblas QUIET openblas)
if(openblas_FOUND)
  set_source_files_properties(cpu/blas.cpp PROPERTIES
    INCLUDE_DIRECTORIES "${openblas_INCLUDE_DIRS}"
    COMPILE_DEFINITIONS INFERLAB_OPENBLAS="${openblas_LIBDIR}/libopenblas.so")
endif()

set(each_isa "X(scalar)")

# Compiles the vector kernels with the traits in simd/NAME.h. CPU_FLAG is its word in /proc/cpuinfo.
function(add_isa name architecture cpu_flag)
  if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL architecture OR (INFERLAB_ISAS AND NOT name IN_LIST INFERLAB_ISAS))
    return()
  endif()
  if(INFERLAB_HOST_ONLY)
    file(STRINGS /proc/cpuinfo present REGEX " ${cpu_flag}( |$)" LIMIT_COUNT 1)
    if(NOT present)
      return()
    endif()
  endif()
  add_library(kernels-${name} OBJECT cpu/isa_kernels.cpp)
  # Always optimised: the hazard that isa_kernels.cpp describes is avoided by inlining.
  target_compile_options(kernels-${name} PRIVATE ${ARGN} -O3 -fno-math-errno)
  target_compile_definitions(kernels-${name} PRIVATE
    INFERLAB_SIMD=${name} INFERLAB_SIMD_HEADER="kernels/simd/${name}.h")
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:kernels-${name}>)
  set(each_isa "${each_isa} X(${name})" PARENT_SCOPE)
  list(JOIN ARGN " " flags)
  set_property(GLOBAL APPEND_STRING PROPERTY INFERLAB_ISA_FLAGS " [${name}: ${flags}]")
  if(BUILD_TESTING AND NOT CMAKE_CXX_FLAGS MATCHES sanitize)
    add_test(NAME IsaSymbols.${name}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check/isa_symbols_test.sh ${name} $<TARGET_OBJECTS:kernels-${name}>)
  endif()
endfunction()

set(avx2 -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
add_isa(avx x86_64 avx -mavx)
add_isa(avx2 x86_64 avx2 ${avx2})
add_isa(avxvnni x86_64 avx_vnni ${avx2} -mavxvnni)
add_isa(avx512 x86_64 avx512bw ${avx512})
add_isa(avx512vnni x86_64 avx512_vnni ${avx512} -mavx512vnni)
add_isa(avx512vbmi x86_64 avx512vbmi ${avx512} -mavx512vnni -mavx512vbmi)
add_isa(avx512bf16 x86_64 avx512_bf16 ${avx512} -mavx512vnni -mavx512vbmi -mavx512bf16)
add_isa(zen5 x86_64 avx512_vp2intersect ${avx512} -mavx512vnni -mavx512vbmi -mavx512bf16)
add_isa(neon aarch64 asimd -march=armv8-a)
add_isa(neondot aarch64 asimddp -march=armv8.2-a+dotprod)
add_isa(neoni8mm aarch64 i8mm -march=armv8.2-a+dotprod+i8mm)

# The linter reads these traits with those that derive from them.
if(TARGET kernels-avxvnni AND TARGET kernels-zen5 AND NOT INFERLAB_ISAS)
  set_target_properties(kernels-avx2 kernels-avx512 kernels-avx512vnni kernels-avx512vbmi
    PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

set_source_files_properties(dispatch/registry.cpp PROPERTIES COMPILE_DEFINITIONS "INFERLAB_EACH_ISA=${each_isa}")

add_subdirectory(device)

if(BUILD_TESTING)
  add_library(kernel-calls STATIC check/call.cpp)
  target_link_libraries(kernel-calls PUBLIC kernels)
  add_executable(kernel-bench check/bench.cpp)
  target_link_libraries(kernel-bench PRIVATE kernel-calls benchmark::benchmark)
  add_executable(format-filter formats/filter.cpp)
  target_link_libraries(format-filter PRIVATE kernels)
endif()

inferlab_test(kernels-test
  SOURCES check/kernels_test.cpp check/reference_test.cpp dispatch/route_test.cpp formats/format_test.cpp
  LINK kernel-calls)

# Where AVX-512 cannot run, its kernels are tested on emulated traits.
file(STRINGS /proc/cpuinfo native REGEX " avx512_bf16( |$)" LIMIT_COUNT 1)
if(native OR INFERLAB_ISAS OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(emulate OFF)
else()
  set(emulate ON)
endif()
option(INFERLAB_EMULATE_AVX512 "Test the AVX-512 kernels on emulated traits too" ${emulate})
add_library(kernels-emulated OBJECT EXCLUDE_FROM_ALL check/emulated.cpp)
target_compile_options(kernels-emulated PRIVATE -O1 -Wno-psabi)
if(BUILD_TESTING AND INFERLAB_EMULATE_AVX512)
  target_link_libraries(kernels-test PRIVATE kernels-emulated)
  target_compile_definitions(kernels-test PRIVATE INFERLAB_EMULATE_AVX512)
endif()
