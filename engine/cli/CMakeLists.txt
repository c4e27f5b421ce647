add_executable(lab-engine common.cpp describe.cpp evaluate.cpp generate.cpp main.cpp write.cpp)
target_link_libraries(lab-engine PRIVATE engine-tools CLI11::CLI11)
target_compile_definitions(lab-engine PRIVATE INFERLAB_VERSION="${PROJECT_VERSION}")
