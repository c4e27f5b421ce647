#include "results-schema/store.h"

#include <SQLiteCpp/SQLiteCpp.h>

#include "ci/testing.h"
#include "results-schema/migrate.h"

namespace inferlab::lab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const Cell kCell({{"model", "m'; DROP TABLE arms; --"}, {"test", "tg2"}, {"threads", "default"}});

Arm arm(const std::string& build, std::vector<float> slices) {
  return {build,
          kCell,
          Status::ok,
          "",
          {1, "hash", 2, "t/s", 4e9, 0, {0, 0}},
          {{"threads", "2"}},
          std::move(slices),
          {}};
}

Store filled(const std::filesystem::path& path) {
  Store store(path);
  for (const std::string host : {"h1", "h2"}) {
    store.add(Host{host,
                   "box",
                   "class",
                   "x86_64",
                   "CPU",
                   2,
                   4,
                   "<xml/>",
                   {{"L2", 1 << 19, 2, 2}},
                   {{"fast", "0-3", 2}},
                   {{0, "0-3", 1 << 30}},
                   {"avx2"}});
  }
  for (const std::string build : {"a", "b", "c"}) {
    store.add(Build{build, "commit-" + build, "", "default", "gcc", "-O3", "bin-" + build});
  }
  store.add(Run{"run-1", "h1", "2027-01-01T00:00:00Z", "lab run", "1", "6.1", "none", "0-3", 0.5, {}});
  store.add(Run{"run-2", "h1", "2027-01-02T00:00:00Z", "lab gate", "1", "6.1", "none", "0-3", 0.5, 0.25});
  store.add(Run{"other", "h2", "2027-01-03T00:00:00Z", "lab run", "1", "6.1", "none", "0-3", 0.5, {}});
  return store;
}

TEST(Cell, LeavesDefaultsOutOfItsKeyAndShowsThemInItsId) {
  EXPECT_EQ(Cell({{"model", "m"}, {"isa", "auto"}, {"backend", "cpu"}}), Cell(Settings{{"model", "m"}}));
  EXPECT_EQ(Cell({{"model", "m"}, {"threads", "2"}, {"test", "tg8"}, {"new", "x"}}).id(),
            "engine/m/stored/auto/cpu/t2/tg8/new=x");
  EXPECT_EQ(Cell({{"model", "m"}, {"test", "tg8"}, {"activations", "int8"}, {"kv", "f16"}}).id(),
            "engine/m/stored/auto/cpu/tdefault/tg8/activations=int8");
}

TEST(Store, KeepsAHostsLatestDevices) {
  Store store = filled(":memory:");
  Host host = store.hosts().at(0);
  for (const char* driver : {"old", "new"}) {
    host.devices = {{"cuda", "card", driver, false, 1 << 30, "16.0 GT/s PCIe x16"}};
    store.add(host);
  }
  EXPECT_THAT(store.hosts().at(0).devices, testing::ElementsAre(testing::FieldsAre(
                                               "cuda", "card", "new", false, 1 << 30, "16.0 GT/s PCIe x16")));
}

RC_GTEST_PROP(Store, ReturnsRoundsAsTheyWereAdded,
              (const std::vector<uint16_t>& ticks, const std::string& message)) {
  Store store = filled(":memory:");
  Round round{"run-1", 3, {arm("a", {1, 2}), arm("b", {ticks.begin(), ticks.end()})}};
  round.arms[0].routes = {{"matmul", "q4_k", 8, 256, 1, "gemv", "why", 7, 0.5, 0.125, 0.25, 4096}};
  round.arms[0].link_seed = UINT32_MAX;
  round.arms[0].metrics = {{"peak_memory", 1e9}};
  round.arms[1].status = Status::hung;
  round.arms[1].message = message;
  store.add(round);
  const Round read = store.rounds("h1", {"b"}).at(0);
  RC_ASSERT(read.number == 3);
  RC_ASSERT(read.arms.at(0).cell == kCell);
  RC_ASSERT(read.arms[0].workload == round.arms[0].workload);
  RC_ASSERT(read.arms[0].routes.at(0).reason == "why");
  RC_ASSERT(read.arms[0].routes[0].wait_seconds == 0.125 && read.arms[0].routes[0].decode_seconds == 0.25);
  RC_ASSERT(read.arms[0].routes[0].copied_bytes == 4096);
  RC_ASSERT(read.arms[0].link_seed == UINT32_MAX);
  RC_ASSERT(read.arms[0].metrics == round.arms[0].metrics);
  RC_ASSERT(read.arms.at(1).status == Status::hung);
  RC_ASSERT(read.arms[1].slices == round.arms[1].slices);
  RC_ASSERT(read.arms[1].message == message);
}

TEST(Store, AnswersByHostBuildAndRun) {
  Store store = filled(":memory:");
  store.add(Round{"run-1", 0, {arm("a", {1, 1})}});
  store.add(Round{"run-2", 0, {arm("a", {1, 2}), arm("b", {1, 1})}});
  store.add(Round{"other", 0, {arm("c", {1, 1})}});
  EXPECT_EQ(store.rounds("h1", {"a"}).size(), 2);
  EXPECT_EQ(store.rounds("h1", {"b", "c"}).size(), 1);
  EXPECT_EQ(store.builds("h1").size(), 2);
  EXPECT_EQ(store.head_of("run-2"), "b");
  EXPECT_THAT(store.runs_starting_with("run"), ElementsAre("run-1", "run-2"));
  EXPECT_EQ(store.run("run-2").value_or(lab::Run{}).steal, 0.25);
  EXPECT_THAT(store.measured_cells("h2", "c"), ElementsAre(kCell));
  EXPECT_THAT(store.measured_cells("h1", "c"), ElementsAre());
  EXPECT_THAT(store.repeats("h1", kCell), ElementsAre(ElementsAre(2, 3)));
  EXPECT_EQ(store.hosts().at(0).caches.at(0).bytes, 1 << 19);
}

TEST(Store, ViewsServePlainSqlAndABadRoundLeavesNothing) {
  const TempFolder folder;
  Store store = filled(folder / "r.db");
  Round round{"run-1", 0, {arm("a", {0.25, 0.25, 0.25, 0.25})}};
  round.arms[0].routes = {{"matmul", "q4_k", 8, 256, 1, "gemv", "why", 7, 0.5}};
  store.add(round);
  EXPECT_THAT(error_from([&] { store.add(Round{"run-1", 1, {arm("a", {1, 1}), arm("unknown", {1, 1})}}); }),
              HasSubstr("unknown"));

  SQLite::Database db((folder / "r.db").string());
  const auto query = [&](const char* sql) { return db.execAndGet(sql).getString(); };
  EXPECT_EQ(query("SELECT rounds || ' ' || value || ' ' || unit || ' ' || gflops FROM v_results"),
            "1 4.0 t/s 8.0");
  EXPECT_EQ(query("SELECT git_commit || ' ' || kernel FROM v_routes"), "commit-a gemv");
  EXPECT_EQ(query("SELECT caches || ' ' || features FROM v_hosts"), "2 x 512 KiB L2 avx2");
}

TEST(Migrate, AppliesOnlyNewStepsAndAllOrNone) {
  SQLite::Database db(":memory:", SQLite::OPEN_READWRITE);
  const std::array<std::string_view, 3> steps{"CREATE TABLE t (a); INSERT INTO t VALUES (1)",
                                              "UPDATE t SET a = a + 1", "nonsense"};
  migrate(db, std::span(steps).first(1));
  EXPECT_THROW(migrate(db, steps), SQLite::Exception);
  EXPECT_EQ(db.execAndGet("SELECT a FROM t").getInt(), 1);
  for (int i = 0; i < 2; ++i) migrate(db, std::span(steps).first(2));
  EXPECT_EQ(db.execAndGet("SELECT a FROM t").getInt(), 2);
}

TEST(Store, OpensTheFirstFormatWhole) {
  const TempFolder folder;
  SQLite::Database db((folder / "old.db").string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  migrate(db, migrations().first(1));
  db.exec(R"(
      INSERT INTO hosts VALUES (1, 'h', 'box', 'class', 'x86_64', 'CPU', 2, 2, '');
      INSERT INTO builds VALUES (1, 'b', 'commit', '', 'default', 'gcc', '-O3', 'hash');
      INSERT INTO cells VALUES (1, 'name', '{"test":"tg1"}');
      INSERT INTO runs VALUES (1, 'r', 1, '2027-01-01T00:00:00Z', 'lab run', '1', '6.1', 'none', '0-1', 0, 0);
      INSERT INTO run_builds VALUES (1, 1);
      INSERT INTO workloads VALUES (1,
        '{"version":1,"inputs":"","work":1,"unit":"t/s","flops":0,"bytes":0,"kinds":[0],"floor":0}');
      INSERT INTO settings VALUES (1, '{}');
      INSERT INTO rounds VALUES (1, 1, 0, 0);
      INSERT INTO arms VALUES (1, 1, 0, 1, 1, 'ok', '', 1, 1, 2, x'00000040', '{"peak_memory":5}');
      INSERT INTO route_choices VALUES (1, 'matmul', 'q4_k', 8, 256, 1, 'gemv', 'why');
      INSERT INTO routes VALUES (1, 1, 7, 0.5))");
  const Arm read = Store(folder / "old.db").rounds("h", {"b"}).at(0).arms.at(0);
  EXPECT_THAT(read.slices, ElementsAre(2));
  EXPECT_EQ(read.metrics.at("peak_memory"), 5);
  EXPECT_EQ(read.routes.at(0).seconds, 0.5);
  EXPECT_EQ(read.link_seed, 0);
  EXPECT_EQ(db.execAndGet("SELECT kernel || calls FROM v_routes").getString(), "gemv7");

  Store store(folder / "old.db");
  const std::vector<Quality> qualities{{"b",
                                        Cell({{"test", "a"}, {"kv", "f32"}}),
                                        Cell(Settings{{"test", "b"}}),
                                        "hash",
                                        1 << 30,
                                        {255, 7.5, 0.25, 0.01, 0.125}}};
  store.add("r", qualities);
  EXPECT_EQ(store.qualities("r"), qualities);
  EXPECT_EQ(db.execAndGet("SELECT reference || ' ' || perplexity || ' ' || flips FROM v_quality").getString(),
            "engine/b 7.5 0.125");
}

TEST(Store, RefusesNewerAndForeignFilesUntouched) {
  const TempFolder folder;
  const auto refusal = [&](const std::string& file) {
    const std::string before = contents(folder / file);
    std::string message = error_from([&] { return Store(folder / file); });
    EXPECT_TRUE(contents(folder / file) == before) << file;
    return message;
  };
  filled(folder / "newer.db");
  SQLite::Database((folder / "newer.db").string(), SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 99");
  SQLite::Database((folder / "foreign.db").string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec("CREATE TABLE t (a)");
  folder.write("notes.txt", "These are somebody's notes, and they are not a database.");
  EXPECT_THAT(refusal("newer.db"), HasSubstr("Upgrade the lab"));
  EXPECT_THAT(refusal("foreign.db"), HasSubstr("another program's"));
  EXPECT_THAT(refusal("notes.txt"), HasSubstr("not a database"));
}

}  // namespace
}  // namespace inferlab::lab
