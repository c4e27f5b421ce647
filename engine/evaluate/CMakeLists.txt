target_sources(engine PRIVATE base_file.cpp divergence.cpp evaluator.cpp hellaswag.cpp importance.cpp perplexity.cpp)
target_sources(engine-tools PRIVATE importance_file.cpp)
engine_tests(evaluate_test.cpp)
