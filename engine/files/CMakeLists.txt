target_sources(engine PRIVATE gguf.cpp gguf_write.cpp mapped_file.cpp metadata.cpp tensors.cpp)
target_sources(engine-tools PRIVATE json.cpp safetensors.cpp)
engine_tests(files_test.cpp)
