target_sources(engine PRIVATE
  arena.cpp backend.cpp cores.cpp cpu_attention.cpp cpu_backend.cpp cpu_experts.cpp cpu_limits.cpp
  cpu_products.cpp cpu_weights.cpp device.cpp device_attention.cpp device_backend.cpp device_limits.cpp
  device_products.cpp thread_pool.cpp)
engine_tests(cpu_backend_test.cpp thread_pool_test.cpp)
inferlab_test(device-test SOURCES device_test.cpp LINK engine-tools)
