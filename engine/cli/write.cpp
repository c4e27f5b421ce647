#include <regex>

#include "engine/cli/common.h"
#include "engine/convert/cache.h"
#include "engine/convert/convert.h"
#include "engine/convert/synth.h"
#include "engine/error.h"
#include "engine/evaluate/importance_file.h"

namespace inferlab::engine::cli {
namespace {

using Path = std::filesystem::path;

// Writes to the output or through the cache, and prints where the file is.
void produce(const WriteOptions& options, const std::function<std::string()>& recipe,
             const std::function<void(const Path&)>& write) {
  if (options.output.empty() == options.cache.empty()) {
    throw Error("give either an output file (-o) or --cache");
  }
  if (options.cache.empty()) {
    remove_when_interrupted(partial_path(options.output));
    write(options.output);
  }
  fmt::print("{}\n",
             options.cache.empty() ? options.output : cached_file(options.cache, recipe(), write).string());
}

}  // namespace

void convert(const WriteOptions& options) {
  const Mix& mix = find_mix(options.type);
  const bool weighed = !options.importance.empty();
  if (!options.output.empty()) check_output(options.output, {options.importance});
  const Importance importance = weighed ? read_importance(options.importance) : Importance{};
  const Source source = read_source(options.input);
  produce(
      options,
      [&] {
        return fmt::format("convert {} {} {}", fingerprint(source), mix.name,
                           weighed ? content_hash(MappedFile(options.importance).bytes()) : "");
      },
      [&](const Path& path) { engine::convert(source, mix, path, options.threads, importance); });
}

void synth(const WriteOptions& options) {
  const Mix& mix = find_mix(options.type);
  const auto recipe = [&] { return fmt::format("synth {} {} {}", options.input, mix.name, options.seed); };
  if (std::smatch sides; std::regex_match(options.input, sides, std::regex(R"((\d{1,9})x(\d{1,9}))"))) {
    const kernels::Matrix shape{mix.base, std::stoul(sides[1]), std::stoul(sides[2])};
    produce(options, recipe, [&](const Path& path) { synthesize_matrix(shape, options.seed, path); });
  } else {
    const Config config = find_shape(options.input);
    produce(options, recipe, [&](const Path& path) { synthesize_model(config, mix, options.seed, path); });
  }
}

}  // namespace inferlab::engine::cli
