#include "lab/hash.h"

#include <fmt/ranges.h>
#include <xxhash.h>

#include <fstream>
#include <set>
#include <sstream>

namespace inferlab::lab {

std::string hash_of(std::initializer_list<std::string_view> parts) {
  std::string joined;
  for (const std::string_view part : parts) {
    joined.append(std::to_string(part.size())).append(":").append(part);
  }
  const XXH128_hash_t hash = XXH3_128bits(joined.data(), joined.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string hash_of_files(std::span<const std::filesystem::path> files) {
  std::set<std::string> hashes;
  for (const std::filesystem::path& file : files) {
    hashes.insert(hash_of({(std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).view()}));
  }
  return hash_of({fmt::to_string(fmt::join(hashes, ""))});
}

}  // namespace inferlab::lab
