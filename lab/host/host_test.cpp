#include "lab/host/host.h"

#include "ci/testing.h"
#include "lab/host/conditions.h"
#include "lab/report/text.h"

namespace inferlab::lab {
namespace {

using testing::HasSubstr;

TEST(Host, ReadsATwoSocketTopology) {
  const Host host = detect_host("pack:2 [numa(memory=64GiB)] l3:1(size=32MiB) l2:4(size=1MiB) core:1 pu:2");
  EXPECT_THAT(describe(host)[0], HasSubstr("8 cores, 16 threads"));
  EXPECT_EQ(describe(host)[1], "L2 8 x 1 MiB, L3 2 x 32 MiB, 128 GiB in 2 NUMA nodes");
  EXPECT_EQ(host.numa_nodes.at(1).cpus, "8-15");
  EXPECT_EQ(host.caches.at(0).cpus, 2);
  EXPECT_THAT(host.topology_xml, HasSubstr("<topology"));
}

TEST(Host, ChangesIdentityWithItsHardwareButNotItsMemory) {
  const std::string id = detect_host("[numa(memory=64GiB)] core:4 pu:1").id;
  EXPECT_EQ(id, detect_host("[numa(memory=63GiB)] core:4 pu:1").id);
  EXPECT_NE(id, detect_host("[numa(memory=64GiB)] core:8 pu:1").id);
}

TEST(Host, RecordsTheConditionsOfARun) {
  const Host host = detect_host();
  const lab::Run run = begin_run(host, "lab run");
  EXPECT_NE(run.id, begin_run(host, "lab run").id);
  EXPECT_THAT(run.started, testing::MatchesRegex("20..-..-..T..:..:..Z"));
  EXPECT_THAT(run.cpus, testing::MatchesRegex("[0-9][-,0-9]*"));
  EXPECT_GT(available_memory(), 1 << 20);
}

}  // namespace
}  // namespace inferlab::lab
