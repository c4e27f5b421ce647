#include "lab/report/text.h"

#include <csv.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "runners/pattern.h"

namespace inferlab::lab {

std::string byte_size(int64_t bytes) {
  const int unit = bytes >= 1 << 30 ? 3 : bytes >= 1 << 20 ? 2 : 1;
  return fmt::format("{:.4g} {}iB", std::ldexp(static_cast<double>(bytes), -10 * unit), " KMG"[unit]);
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < 32 || c == 127; }, ' ');
  return text;
}

std::string shell_word(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./:@,=%+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return quoted + "'";
}

std::string csv_line(const std::vector<std::string>& fields) {
  static const Pattern formula(R"(^(?![-+]?[\d.]+(?:e[-+]?\d+)?$)[-+=@\t\r])");
  std::vector<std::string> written;
  for (const std::string& field : fields) {
    const std::string text = formula.occurs_in(field) ? "'" + field : field;
    std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), ' ');
    csv_write(quoted.data(), quoted.size(), text.data(), text.size());
    written.push_back(text.find_first_of(",;\"\r\n") == std::string::npos ? text : quoted);
  }
  return fmt::format("{}\n", fmt::join(written, ","));
}

std::string figure(double value) {
  return fmt::format("{:.{}f}", value,
                     value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 9) : 0);
}

std::string plural(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<std::string> describe(const Host& host) {
  if (host.cores == 0)
    return {host.cpu_model.empty() ? "hardware not stated" : host.cpu_model};  // of imported results
  std::string cores =
      fmt::format("{}, {}, {}", host.cpu_model, plural(host.cores, "core"), plural(host.cpus, "thread"));
  for (const Host::CoreKind& kind :
       host.core_kinds.size() > 1 ? host.core_kinds : std::vector<Host::CoreKind>{}) {
    cores += fmt::format("; {} {} (CPUs {})", kind.cores, kind.name, kind.cpus);
  }
  std::string memory;
  for (const Host::Cache& cache : host.caches) {
    memory += fmt::format("{} {} x {}, ", cache.name, cache.count, byte_size(cache.bytes));
  }
  int64_t bytes = 0;
  for (const Host::NumaNode& node : host.numa_nodes) bytes += node.bytes;
  memory += fmt::format("{} in {}", byte_size(bytes), plural(host.numa_nodes.size(), "NUMA node"));
  std::vector<std::string> lines{cores, memory,
                                 fmt::format("{} {}", host.architecture, fmt::join(host.features, " "))};
  for (const Host::Device& d : host.devices) {
    lines.push_back(fmt::format("{}: {}{}, {}, {}{}", d.backend, d.name, d.is_cpu ? " (a CPU)" : "",
                                byte_size(d.bytes), d.driver, d.link.empty() ? "" : ", " + d.link));
  }
  return lines;
}

std::string describe(const Estimate& e) {
  const bool slower = e.mean >= 0;
  const bool large = std::abs(e.mean) >= std::log(2);
  const auto number = [&](double slowdown) {
    const double factor = slower ? 1 + slowdown : 1 / (1 + slowdown);
    return large ? fmt::format("{:.2f}", factor) : fmt::format("{:.1f}", 100 * (factor - 1));
  };
  std::string text =
      fmt::format("{}{} {}", number(e.slowdown()), large ? "x" : "%", slower ? "slower" : "faster");
  if (e.freedom < kFirstLook - 1) return text;
  const auto [low, high] = e.interval();
  return fmt::format("{} [{}, {}]", text, number(slower ? low : high), number(slower ? high : low));
}

std::string describe(const Run& run) {
  if (run.cpus.empty()) return fmt::format("run {} at {}, imported", run.id.substr(0, 8), run.started);
  return fmt::format("run {} at {}: Linux {}, CPUs {}, governor {}, load {:.1f}, {}", run.id.substr(0, 8),
                     run.started, run.kernel, run.cpus, run.governor, run.load,
                     run.steal ? fmt::format("steal {:.1f}%", 100 * *run.steal) : "cut short");
}

}  // namespace inferlab::lab
