find_package(SQLiteCpp REQUIRED)

file(GLOB migrations CONFIGURE_DEPENDS migrations/*.sql)
inferlab_embed(migrations.inc ${migrations})

add_library(results STATIC cell.cpp migrate.cpp records.cpp store_read.cpp store_write.cpp)
target_include_directories(results PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(results PUBLIC fmt::fmt PRIVATE SQLiteCpp nlohmann_json::nlohmann_json)

inferlab_test(results-test SOURCES store_test.cpp LINK results SQLiteCpp)
