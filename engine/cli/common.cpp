#include "engine/cli/common.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <utility>

#include "engine/names.h"
#include "kernels/device/routes.h"

namespace inferlab::engine::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestText = size_t{1} << 30;

std::vector<std::string> auto_or(std::span<const std::string_view> names) {
  std::vector<std::string> choices{"auto"};
  choices.insert(choices.end(), names.begin(), names.end());
  return choices;
}

}  // namespace

std::vector<std::string> activation_choices() { return auto_or(kernels::kActivationNames); }
std::vector<std::string> route_choices() { return auto_or(kernels::device::kRoutes); }

std::unique_ptr<Backend> open_backend(const DeviceOptions& options) {
  if (options.key_type != options.value_type) {
    throw Error("keys and values have one type here, not {} and {}; give it with --kv", options.key_type,
                options.value_type);
  }
  BackendOptions device{.isa_cap = {}, .threads = options.threads, .kv_type = options.key_type};
  if (options.isa != "auto") device.isa_cap = find_named(kernels::isas(), options.isa, "ISA").isa;
  device.activations = kernels::find_activations(options.activations);
  if (options.route != "auto") device.route = options.route;
  return make_backend(options.backend, device);
}

std::string describe(const Backend& backend) {
  const auto settings = backend.settings();
  if (backend.device() != nullptr) return settings.at("device") + ", " + settings.at("driver");
  return fmt::format("{}, {} threads", settings.at("isa"), settings.at("threads"));
}

Tokenizer load_tokenizer(const Gguf& gguf) {
  return in_file(gguf.path().string(), [&] { return Tokenizer(read_vocabulary(gguf.metadata)); });
}

std::string read_text(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  std::string text;
  for (std::string part(1 << 16, '\0'); in;) {
    const std::string_view got(part.data(), in.read(part.data(), std::ssize(part)).gcount());
    if (got.find('\0') != std::string_view::npos) throw Error("{} is not UTF-8 text; save it as that", path);
    if (text.append(got).size() > kLargestText)
      throw Error("{} is larger than the limit of 1 GiB for a text", path);
  }
  if (!in.eof()) throw Error("cannot read {}: {}", path, std::strerror(errno));
  return text.erase(0, text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::string read_prose(const std::string& path) {
  std::string text;
  char previous = 0;
  for (const char c : read_text(path)) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  if (text.ends_with('\n')) text.pop_back();
  try {
    std::ignore = nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    throw Error("{} is not UTF-8 text; save it as that", path);
  }
  return text;
}

void check_output(const std::string& output, std::initializer_list<std::string> inputs) {
  for (const std::string& input : inputs) {
    if (std::error_code absent; fs::equivalent(input, output, absent)) {
      throw Error("{} is an input too; choose another name for the output", input);
    }
  }
  if (fs::is_directory(output)) throw Error("cannot write {}: it is a folder", output);
  if (access(fs::absolute(output).parent_path().c_str(), fs::exists(output) ? F_OK : W_OK) != 0) {
    throw Error("cannot write {}: {}", output, std::strerror(errno));
  }
}

void remove_when_interrupted(const fs::path& file) {
  static std::string doomed;
  doomed = file;
  for (const int interruption : {SIGINT, SIGTERM}) {
    std::signal(interruption, [](int signal) {
      unlink(doomed.c_str());
      _exit(128 + signal);
    });
  }
}

double Stopwatch::lap() {
  const auto start = std::exchange(since_, std::chrono::steady_clock::now());
  return std::chrono::duration<double>(since_ - start).count();
}

}  // namespace inferlab::engine::cli
