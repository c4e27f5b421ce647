#include "runners/llama-cpp/installation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "results-schema/error.h"
#include "runners/hash.h"
#include "runners/pattern.h"
#include "runners/protocol/invoked.h"
#include "runners/temporary.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr auto kAdapter = std::to_array<std::string_view>({
#include "adapter.inc"  // the header, then the source
});

Paths entries(const fs::path& folder) {
  std::error_code absent;
  Paths all(fs::directory_iterator(folder, absent), {});
  std::ranges::sort(all);
  return all;
}

bool is_header(const fs::path& file) {
  static const Pattern name(R"(^(llama|ggml[-\w]*|gguf)\.h$)");
  return name.occurs_in(file.filename().string());
}

// One file for each library, however many names it has. Shared ones win over archives.
Paths libraries_in(const Paths& folders) {
  static const Pattern name(R"(^lib(llama|ggml[-\w]*)\.(so|a)(\.\d+)*$)");
  std::map<std::string, Paths> by_kind;
  std::map<std::pair<std::string, std::string>, fs::path, std::greater<>> found;
  for (const fs::path& folder : folders) {
    for (const fs::path& file : entries(folder)) {
      const auto parts = name.find(file.filename().string());
      if (parts && fs::exists(file)) found.try_emplace({(*parts)[2], (*parts)[1]}, file);
    }
  }
  for (const auto& [key, file] : found) by_kind[key.first].push_back(file);
  return found.contains({"so", "llama"})  ? by_kind["so"]
         : found.contains({"a", "llama"}) ? by_kind["a"]
                                          : Paths{};
}

// A build folder tells where its source is.
fs::path source_of(const fs::path& build) {
  constexpr std::string_view kKey = "CMAKE_HOME_DIRECTORY:INTERNAL=";
  std::ifstream cache(build / "CMakeCache.txt");
  for (std::string line; std::getline(cache, line);) {
    if (line.starts_with(kKey)) return line.substr(kKey.size());
  }
  return build;
}

std::string first_error(const std::string& log) {
  const auto line = Pattern(R"((?m)(?:error: |undefined reference|relocation ).*)").find(log);
  return tail(line ? (*line)[0] : log, 1);
}

}  // namespace

Installation::Installation(const fs::path& path) {
  fs::path root = fs::weakly_canonical(fs::is_directory(path) ? path : path.parent_path());
  if (root.filename() == "bin") root = root.parent_path();
  if (fs::exists(root / "build/CMakeCache.txt")) root /= "build";
  Paths folders{root, root / "bin", root / "lib", root / "lib64", root / "src", root / "ggml/src"};
  std::ranges::copy(entries(root / "ggml/src"), std::back_inserter(folders));
  libraries = libraries_in(folders);
  for (const fs::path& program : {path, root / "llama-bench", root / "bin/llama-bench"}) {
    if (bench.empty() && is_program(program)) bench = program;
  }
  if (libraries.empty() && bench.empty())
    throw Error("{} has neither a libllama nor a llama-bench; build it first", path.string());

  in_build_tree = fs::exists(root / "CMakeCache.txt");
  for (const fs::path& source : {root, in_build_tree ? root.parent_path() : root, source_of(root)}) {
    const Paths candidates{source / "include", source / "ggml/include", source / "bin", source};
    if (std::ranges::none_of(candidates,
                             [](const fs::path& folder) { return fs::exists(folder / "llama.h"); }))
      continue;
    std::ranges::copy_if(candidates, std::back_inserter(include_folders), [](const fs::path& folder) {
      return std::ranges::any_of(entries(folder), is_header);
    });
    break;
  }
}

bool Installation::is_at(const fs::path& path) try {
  const Installation found(path);
  return fs::is_directory(path) || (path.filename().string().starts_with("llama-bench") && is_program(path));
} catch (const Error&) {
  return false;
}

bool Installation::is_part(const fs::path& file) {
  static const Pattern name(R"(^(llama-bench|lib(llama|ggml[-\w]*)\.a)$)");
  return is_header(file) || name.occurs_in(file.filename().string());
}

Settings Installation::environment() const {
  Paths folders;
  for (const fs::path& library : libraries) {
    if (std::ranges::count(folders, library.parent_path()) == 0) folders.push_back(library.parent_path());
  }
  return library_path(folders);
}

fs::path Installation::compile_adapter(const fs::path& cache) const {
  if (libraries.empty()) throw Error("it has no libllama");
  if (include_folders.empty()) throw Error("it has no llama.h");
  std::vector<std::string> arguments{"-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-I."};
  Paths inputs = libraries;
  for (const fs::path& folder : include_folders) {
    arguments.insert(arguments.end(), {"-idirafter", folder, "-iquote", folder});
    std::ranges::copy_if(entries(folder), std::back_inserter(inputs), is_header);
    // Structures are passed by value, so another revision's header would give garbage.
    const fs::path header = folder / "llama.h";
    if (in_build_tree && fs::exists(header) &&
        fs::last_write_time(header) > fs::last_write_time(libraries.front())) {
      throw Error("{} has changed since the library was built", header.string());
    }
  }
  // Named outright, each is loaded from this side's folders, whatever paths the others have built in. Back
  // ends that are loaded on demand are left to that.
  const bool archives = libraries.front().extension() == ".a";
  arguments.insert(arguments.end(), {"adapter.cpp", "-Wl,--no-as-needed", "-Wl,--start-group"});
  const Paths needed = archives ? libraries : files_of({{libraries.front()}, environment()});
  for (const fs::path& library : libraries) {
    if (archives ||
        std::ranges::count(needed, fs::canonical(library),
                           [](const fs::path& file) { return fs::weakly_canonical(file); }) > 0 ||
        library.filename().string().starts_with("libggml.") ||
        library.filename().string().starts_with("libggml-base.")) {
      arguments.push_back(library);
    }
  }
  arguments.emplace_back("-Wl,--end-group");
  if (archives) arguments.emplace_back("-fopenmp");

  fs::path adapter = cache / "adapters" /
                     (hash_of({kAdapter[0], kAdapter[1], fmt::to_string(fmt::join(arguments, "\n")),
                               hash_of_files(inputs)}) +
                      ".so");
  if (fs::exists(adapter)) return adapter;
  const Temporary work(adapter.parent_path());
  fs::create_directories(work.path / "runners/llama-cpp");
  std::ofstream(work.path / "runners/llama-cpp/adapter.h") << kAdapter[0];
  std::ofstream(work.path / "adapter.cpp") << kAdapter[1];
  arguments.insert(arguments.begin(), {"sh", "-c", R"(exec ${CXX:-c++} -o adapter.so "$@")", "c++"});
  const Finished compiled = run_to_end({arguments, {}, work.path});
  if (!compiled.ok) throw Error("compiling against its llama.h failed ({})", first_error(compiled.err));
  fs::rename(work.path / "adapter.so", adapter);
  return adapter;
}

}  // namespace inferlab::lab
