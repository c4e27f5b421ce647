target_sources(engine-tools PRIVATE cache.cpp convert.cpp hugging_face.cpp mix.cpp synth.cpp)
engine_tests(convert_test.cpp)
