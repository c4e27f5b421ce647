#include "kernels/device/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <fstream>

namespace inferlab::kernels::device {

bool has_driver(std::string_view name) {
  return std::string_view(INFERLAB_DRIVERS).find(name) != std::string_view::npos;
}

// The library stays loaded: runtimes leave threads behind.
std::unique_ptr<Driver> open_driver(std::string_view name) {
  void* library = dlopen(fmt::format("libinferlab-{}.so", name).c_str(), RTLD_NOW);
  void* open = library != nullptr ? dlsym(library, "inferlab_open_driver") : nullptr;
  if (open == nullptr) throw std::runtime_error(dlerror());
  return std::unique_ptr<Driver>(reinterpret_cast<decltype(&inferlab_open_driver)>(open)());
}

// An idle card slows its link, so the speed is the highest that it has.
std::string pci_link(const std::string& address, const std::string& devices) {
  const auto line = [&](const char* file) {
    std::string text;
    std::getline(std::ifstream(fmt::format("{}/{}/{}", devices, address, file)), text);
    return text;
  };
  const std::string speed = line("max_link_speed");
  return speed.empty() || speed.starts_with("Unknown")
             ? ""
             : fmt::format("{} x{}", speed, line("current_link_width"));
}

}  // namespace inferlab::kernels::device
