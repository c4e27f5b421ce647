#include "runners/hash.h"

#include <fmt/ranges.h>
#include <xxhash.h>

#include <fstream>
#include <set>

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
  std::string chunk(1 << 20, '\0');
  for (const std::filesystem::path& file : files) {
    std::string hash;
    for (std::ifstream in(file, std::ios::binary); in;) {
      hash = hash_of(
          {hash, std::string_view(chunk).substr(0, in.read(chunk.data(), std::ssize(chunk)).gcount())});
    }
    hashes.insert(hash);
  }
  return hash_of({fmt::to_string(fmt::join(hashes, ""))});
}

}  // namespace inferlab::lab
