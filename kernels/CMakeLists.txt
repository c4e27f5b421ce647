add_library(kernels STATIC
  cpu/reference.cpp
  dispatch/isa.cpp
  dispatch/registry.cpp
  dispatch/route.cpp
  formats/fit.cpp
  formats/format.cpp
  formats/random.cpp)
target_link_libraries(kernels PUBLIC fmt::fmt)
# No fused multiply-adds: decoders and the reference give the same bits on every architecture.
target_compile_options(kernels PRIVATE -ffp-contract=off -fno-trapping-math -fopenmp-simd)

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

add_isa(avx2 x86_64 avx2 -mavx2 -mfma -mf16c)

set_source_files_properties(dispatch/registry.cpp PROPERTIES COMPILE_DEFINITIONS "INFERLAB_EACH_ISA=${each_isa}")

if(BUILD_TESTING)
  add_library(kernel-calls STATIC check/call.cpp)
  target_link_libraries(kernel-calls PUBLIC kernels)
  add_executable(kernel-bench check/bench.cpp)
  target_link_libraries(kernel-bench PRIVATE kernel-calls benchmark::benchmark)
  add_executable(format-filter formats/filter.cpp)
  target_link_libraries(format-filter PRIVATE kernels)
endif()

inferlab_test(kernels-test
  SOURCES check/kernels_test.cpp dispatch/route_test.cpp formats/format_test.cpp
  LINK kernel-calls)
