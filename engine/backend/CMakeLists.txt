target_sources(engine PRIVATE
  arena.cpp backend.cpp cores.cpp cpu_attention.cpp cpu_backend.cpp cpu_experts.cpp cpu_limits.cpp
  cpu_products.cpp cpu_weights.cpp thread_pool.cpp)
engine_tests(cpu_backend_test.cpp thread_pool_test.cpp)
