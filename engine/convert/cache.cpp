#include "engine/convert/cache.h"

#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include "engine/files/mapped_file.h"

namespace inferlab::engine {

namespace fs = std::filesystem;

std::string content_hash(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

fs::path cached_file(const fs::path& folder, const std::string& recipe,
                     const std::function<void(const fs::path&)>& write) {
  const std::string key = recipe + content_hash(MappedFile("/proc/self/exe").bytes());
  const fs::path link = folder / "recipes" / content_hash(std::as_bytes(std::span(key)));
  if (!fs::exists(link)) {
    fs::create_directories(link.parent_path());
    // What a killed process left. A live one writes at least every few seconds.
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      std::error_code gone;
      const bool old =
          entry.last_write_time(gone) < fs::file_time_type::clock::now() - std::chrono::minutes(10);
      if (old && entry.path().extension() == ".partial" &&
          entry.path().filename().string().starts_with("new-")) {
        fs::remove(entry, gone);
      }
    }
    const fs::path fresh = folder / fmt::format("new-{}", getpid());
    write(fresh);
    const std::string name = content_hash(MappedFile(fresh).bytes()) + ".gguf";
    fs::rename(fresh, folder / name);
    fs::create_symlink(fs::path("..") / name, fresh);
    fs::rename(fresh, link);
  }
  return fs::canonical(link);
}

}  // namespace inferlab::engine
