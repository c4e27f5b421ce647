target_sources(engine-tools PRIVATE cache.cpp convert.cpp hugging_face.cpp hugging_face_settings.cpp
  hugging_face_weights.cpp mix.cpp shapes.cpp source.cpp synth.cpp)
engine_tests(convert_test.cpp hugging_face_test.cpp mix_test.cpp synth_test.cpp)
