# Built with the tests too, which run the targets on their seeds, and for the linter. ci/fuzz sets INFERLAB_FUZZ.
if(BUILD_TESTING OR INFERLAB_FUZZ)
  add_library(fuzz-targets STATIC json_mutation.cpp seeds.cpp target.cpp targets.cpp)
  target_link_libraries(fuzz-targets PUBLIC engine-tools)
  add_library(fuzz-entry OBJECT entry.cpp)
  target_link_libraries(fuzz-entry PUBLIC fuzz-targets)
endif()
inferlab_test(fuzz-test SOURCES fuzz_test.cpp LINK fuzz-targets)

if(INFERLAB_FUZZ)
  target_compile_definitions(engine PRIVATE INFERLAB_FUZZ)
  target_compile_options(kernels PRIVATE -Wno-pass-failed) # instrumented loops are not vectorised
  add_executable(engine-fuzz)
  target_link_libraries(engine-fuzz PRIVATE fuzz-entry)
  target_link_options(engine-fuzz PRIVATE -fsanitize=fuzzer)
endif()
