add_library(protocol-names STATIC protocol/names.cpp)
target_link_libraries(protocol-names PUBLIC fmt::fmt)

add_library(worker STATIC worker/allocations.cpp worker/serve.cpp)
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

if(INFERLAB_WORKERS_ONLY)
  return()
endif()

# The lab's side, which links neither the engine nor the kernels.
add_library(runners STATIC
  choices.cpp
  engine/runner.cpp
  generator.cpp
  kernels/runner.cpp
  protocol/counters.cpp
  protocol/process.cpp
  protocol/worker.cpp
  runner.cpp)
target_link_libraries(runners PUBLIC results protocol-names PRIVATE nlohmann_json::nlohmann_json)

inferlab_test(runners-test SOURCES protocol/worker_test.cpp LINK runners)
