# What a worker needs: model files, back ends, the forward pass, sampling and evaluation.
add_library(engine STATIC)
target_link_libraries(engine PUBLIC device-kernels Threads::Threads PRIVATE PkgConfig::hwloc ${CMAKE_DL_LIBS})

# The rest is left out of the builds that the lab measures.
add_library(engine-tools STATIC EXCLUDE_FROM_ALL)
target_link_libraries(engine-tools PUBLIC engine nlohmann_json::nlohmann_json PRIVATE PkgConfig::pcre2 PkgConfig::xxhash)

inferlab_test(engine-test LINK engine-tools)
function(engine_tests)
  if(BUILD_TESTING)
    target_sources(engine-test PRIVATE ${ARGN})
  endif()
endfunction()

foreach(folder backend convert evaluate files fuzz model text)
  add_subdirectory(${folder})
endforeach()
if(NOT INFERLAB_WORKERS_ONLY)
  add_subdirectory(cli)
endif()

# AVX without AVX2, FMA or F16C: baseline code must not reach an instruction that this CPU lacks.
find_program(QEMU qemu-x86_64)
if(BUILD_TESTING AND QEMU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize|march")
  add_test(NAME SandyBridge.kernels COMMAND ${QEMU} -cpu SandyBridge $<TARGET_FILE:kernels-test>)
  add_test(NAME SandyBridge.engine
    COMMAND ${QEMU} -cpu SandyBridge $<TARGET_FILE:engine-test> --gtest_filter=*Allocates*:*Rewinds:HuggingFace.Reads*)
  set_tests_properties(SandyBridge.kernels SandyBridge.engine PROPERTIES
    ENVIRONMENT "RC_PARAMS=seed=1 max_success=3" ENVIRONMENT_MODIFICATION OPENBLAS_CORETYPE=unset:)
endif()
