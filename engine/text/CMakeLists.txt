target_sources(engine PRIVATE sampler.cpp)
target_sources(engine-tools PRIVATE pre_tokenizer.cpp tokenizer.cpp vocabulary.cpp)
engine_tests(text_test.cpp)
