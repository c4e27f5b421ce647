// lab host: what this machine has, and what the installed engine can use of it.
#include "lab/host/host.h"

#include <fmt/ranges.h>

#include "lab/cli/workspace.h"

namespace inferlab::lab {

int host_command(const Options& options) {
  const OutputFormat& format = find_output_format(options.format);
  Host host = detect_host();
  const Run now = begin_run(host, "");
  Settings facts{{"kernel", now.kernel}, {"governor", now.governor}, {"usable_cpus", now.cpus}};
  const Command worker{{program_folder() / runners().front().program()}};
  const Worker::Listing listing = start_worker(worker, built_in_config().timeout)->list();
  host.devices = listing.devices;
  for (const auto& [axis, values] : listing.offers) {
    facts[fmt::format("engine_{}s", axis)] = fmt::to_string(fmt::join(values, " "));
  }
  fmt::print("{}", format.host(host, facts));
  return 0;
}

}  // namespace inferlab::lab
