target_sources(engine PRIVATE sampler.cpp)
target_sources(engine-tools PRIVATE
  byte_level.cpp conventions.cpp folder_tokenizer.cpp pre_tokenizer.cpp sentencepiece.cpp sentencepiece_model.cpp
  special_matcher.cpp tokenizer.cpp tokenizer_json.cpp utf8.cpp vocabulary.cpp)
engine_tests(folder_tokenizer_test.cpp sampler_test.cpp tokenizer_test.cpp)
