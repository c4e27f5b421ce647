// libFuzzer's entry points. FUZZ_TARGET names the target; without it, the names are printed. FUZZ_FOLDER
// takes the seeds, in corpus/, and the files under test.
#include <fstream>

#include "engine/fuzz/json_mutation.h"
#include "engine/fuzz/target.h"
#include "engine/names.h"

namespace {

namespace fuzz = inferlab::engine::fuzz;

const fuzz::Target* target;

const std::filesystem::path& folder() {
  static const std::filesystem::path path = std::getenv("FUZZ_FOLDER");
  return path;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("FUZZ_TARGET");
  if (name == nullptr || std::getenv("FUZZ_FOLDER") == nullptr) {
    fmt::print("{}\n", fmt::join(inferlab::engine::names_of(fuzz::targets()), "\n"));
    std::exit(0);
  }
  target = &inferlab::engine::find_named(fuzz::targets(), name, "target");
  std::filesystem::create_directories(folder() / "corpus");
  for (size_t i = 0; const std::string& seed : target->seeds(folder())) {
    std::ofstream(folder() / "corpus" / fmt::format("seed-{}", i++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  fuzz::run(*target, {data, size}, folder());
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  const std::string_view input(data, size);
  const std::string changed = seed % 2 == 0 ? fuzz::mutate_json(input, seed) : std::string(input);
  return changed != input ? changed.copy(data, most) : LLVMFuzzerMutate(data, size, most);
}
