# What a worker needs: model files, back ends, the forward pass and sampling.
add_library(engine STATIC
  backend/arena.cpp
  backend/backend.cpp
  backend/cores.cpp
  backend/cpu_backend.cpp
  backend/cpu_limits.cpp
  backend/thread_pool.cpp
  files/gguf.cpp
  files/mapped_file.cpp
  files/metadata.cpp
  files/tensors.cpp
  model/config.cpp
  model/context.cpp
  model/model.cpp
  text/sampler.cpp)
target_link_libraries(engine PUBLIC kernels Threads::Threads PRIVATE PkgConfig::hwloc)

if(INFERLAB_WORKERS_ONLY)
  return()
endif()

add_library(engine-tools STATIC
  convert/cache.cpp
  convert/convert.cpp
  convert/hugging_face.cpp
  convert/mix.cpp
  convert/synth.cpp
  files/safetensors.cpp
  text/pre_tokenizer.cpp
  text/tokenizer.cpp
  text/vocabulary.cpp)
target_link_libraries(engine-tools PUBLIC engine nlohmann_json::nlohmann_json PRIVATE PkgConfig::pcre2 PkgConfig::xxhash)

add_executable(lab-engine cli/describe.cpp cli/generate.cpp cli/main.cpp cli/write.cpp)
target_link_libraries(lab-engine PRIVATE engine-tools CLI11::CLI11)
target_compile_definitions(lab-engine PRIVATE INFERLAB_VERSION="${PROJECT_VERSION}")

inferlab_test(engine-test
  SOURCES backend/thread_pool_test.cpp convert/convert_test.cpp files/files_test.cpp model/context_test.cpp
          text/text_test.cpp
  LINK engine-tools)

# AVX without AVX2, FMA or F16C: baseline code must not reach an instruction that this CPU lacks.
find_program(QEMU qemu-x86_64)
if(BUILD_TESTING AND QEMU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize|march")
  add_test(NAME SandyBridge.kernels COMMAND ${QEMU} -cpu SandyBridge $<TARGET_FILE:kernels-test>)
  add_test(NAME SandyBridge.engine
    COMMAND ${QEMU} -cpu SandyBridge $<TARGET_FILE:engine-test> --gtest_filter=*Allocates*:*Rewinds:Convert.Reads*)
  set_tests_properties(SandyBridge.kernels SandyBridge.engine PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=3")
endif()
