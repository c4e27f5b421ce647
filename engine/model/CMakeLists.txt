target_sources(engine PRIVATE config.cpp context.cpp forward.cpp model.cpp rope.cpp tensor_specs.cpp)
engine_tests(config_test.cpp context_test.cpp)
