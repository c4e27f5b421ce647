find_package(tomlplusplus REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG)
find_library(LIBCSV csv REQUIRED)

inferlab_embed(built_in.inc matrix/built_in.toml)

add_library(lab-core STATIC
  builds/builder.cpp
  builds/compile.cpp
  builds/git.cpp
  builds/outside.cpp
  builds/relink.cpp
  builds/side.cpp
  explain/causes.cpp
  explain/findings.cpp
  explain/kinship.cpp
  host/conditions.cpp
  host/host.cpp
  import/export.cpp
  import/fields.cpp
  import/harvest.cpp
  import/labels.cpp
  import/llama_records.cpp
  import/logs.cpp
  import/measurement.cpp
  import/numbers.cpp
  import/reader.cpp
  import/records.cpp
  import/sides.cpp
  import/stored.cpp
  import/table.cpp
  matrix/config.cpp
  matrix/matrix.cpp
  measure/calibration.cpp
  measure/check.cpp
  measure/crew.cpp
  measure/progress.cpp
  measure/quality.cpp
  measure/schedule.cpp
  report/csv.cpp
  report/json.cpp
  report/junit.cpp
  report/markdown.cpp
  report/quality.cpp
  report/report.cpp
  report/summary.cpp
  report/terminal.cpp
  report/text.cpp
  stats/judge.cpp
  stats/metrics.cpp
  stats/reported.cpp
  stats/rule.cpp
  stats/waiver.cpp)
target_include_directories(lab-core PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(lab-core PUBLIC INFERLAB_VERSION="${PROJECT_VERSION}")
target_link_libraries(lab-core
  PUBLIC runners nlohmann_json::nlohmann_json
  PRIVATE tomlplusplus::tomlplusplus Boost::headers PkgConfig::hwloc ${LIBCSV})

set(templates github-gate.yml github-comment.yml gitlab.yml lab-ci)
list(TRANSFORM templates PREPEND ${PROJECT_SOURCE_DIR}/ci/templates/)
inferlab_embed(templates.inc ${templates})

add_executable(lab
  cli/baseline.cpp
  cli/calibrate.cpp
  cli/cells.cpp
  cli/compare.cpp
  cli/files.cpp
  cli/host.cpp
  cli/init.cpp
  cli/main.cpp
  cli/run.cpp
  cli/workspace.cpp)
target_include_directories(lab PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lab PRIVATE lab-core CLI11::CLI11)
add_dependencies(lab lab-engine lab-worker-engine lab-worker-kernels lab-worker-llama-cpp)

inferlab_test(lab-test
  SOURCES cli/cli_test.cpp cli/evaluation_test.cpp cli/files_test.cpp cli/outside_test.cpp explain/findings_test.cpp
          host/host_test.cpp import/import_test.cpp matrix/matrix_test.cpp measure/schedule_test.cpp report/report_test.cpp stats/stats_test.cpp
  LINK lab-core)
if(BUILD_TESTING)
  target_compile_definitions(lab-test PRIVATE INFERLAB_SOURCE="${PROJECT_SOURCE_DIR}")
  add_dependencies(lab-test lab suite-stock suite-resident)
  add_test(NAME Pipeline
    COMMAND python3 -B ${PROJECT_SOURCE_DIR}/ci/templates/pipeline_test.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
