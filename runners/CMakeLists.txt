add_library(protocol-names STATIC protocol/names.cpp)
target_link_libraries(protocol-names PUBLIC fmt::fmt)

add_library(worker STATIC
  worker/allocations.cpp worker/devices.cpp worker/on_backend.cpp worker/serve.cpp worker/tokens.cpp)
target_link_libraries(worker PUBLIC engine protocol-names PRIVATE nlohmann_json::nlohmann_json)
string(TOUPPER ${CMAKE_BUILD_TYPE} build_type)
get_property(isa_flags GLOBAL PROPERTY INFERLAB_ISA_FLAGS)
string(STRIP "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}${isa_flags}" flags)
string(REPLACE "\"" "'" flags "${flags}")
target_compile_definitions(worker PRIVATE
  "INFERLAB_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"" "INFERLAB_FLAGS=\"${flags}\"")

foreach(runner engine kernels)
  add_executable(lab-worker-${runner} ${runner}/worker.cpp)
  target_link_libraries(lab-worker-${runner} PRIVATE worker)
endforeach()
target_sources(lab-worker-engine PRIVATE engine/evaluation.cpp engine/pass.cpp)
target_link_libraries(lab-worker-engine PRIVATE nlohmann_json::nlohmann_json)

if(INFERLAB_WORKERS_ONLY)
  return()
endif()

add_library(llama-features STATIC llama-cpp/features.cpp)
add_executable(lab-worker-llama-cpp llama-cpp/pinning.cpp llama-cpp/worker.cpp)
target_link_libraries(lab-worker-llama-cpp PRIVATE worker llama-features ${CMAKE_DL_LIBS})
inferlab_embed(adapter.inc llama-cpp/adapter.h llama-cpp/adapter.cpp)

# As source, since it has to be compiled against the suite's own Google Benchmark.
configure_file(gbench/benchmark_main.cpp ${PROJECT_BINARY_DIR}/share/inferlab/benchmark_main.cpp COPYONLY)
install(FILES gbench/benchmark_main.cpp command/transformers_worker.py DESTINATION share/inferlab)

# The lab's side, which links neither the engine nor the kernels.
add_library(runners STATIC
  choices.cpp
  command/runner.cpp
  crossing.cpp
  engine/runner.cpp
  gbench/results.cpp
  gbench/runner.cpp
  generator.cpp
  hash.cpp
  kernels/runner.cpp
  llama-cpp/bench.cpp
  llama-cpp/installation.cpp
  llama-cpp/runner.cpp
  loose_json.cpp
  pattern.cpp
  protocol/counters.cpp
  protocol/invoked.cpp
  protocol/process.cpp
  protocol/sampling.cpp
  protocol/worker.cpp
  runner.cpp)
target_include_directories(runners PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(runners
  PUBLIC results protocol-names
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::xxhash)

inferlab_test(runners-test SOURCES outside_test.cpp protocol/worker_test.cpp LINK runners llama-features)
if(BUILD_TESTING)
  add_executable(suite-stock gbench/fixture.cpp)
  target_link_libraries(suite-stock PRIVATE benchmark::benchmark_main)
  add_executable(suite-resident gbench/fixture.cpp gbench/benchmark_main.cpp)
  target_link_libraries(suite-resident PRIVATE benchmark::benchmark)
  set_target_properties(suite-stock suite-resident PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # The tests compile these as the lab does. This is for the compiler's warnings and the linter.
  add_library(llama-fixture OBJECT llama-cpp/adapter.cpp llama-cpp/fixture/llama.cpp)
  target_include_directories(llama-fixture PRIVATE llama-cpp/fixture)
endif()
