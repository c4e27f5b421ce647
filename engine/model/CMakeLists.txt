target_sources(engine PRIVATE config.cpp context.cpp model.cpp)
engine_tests(context_test.cpp)
