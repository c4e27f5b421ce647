#include "runners/worker/devices.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/device/driver.h"

namespace inferlab::worker {

// In a child process, as each back end of a cell has one to itself: two drivers may bring their own copies of
// one library, and a broken one may crash or hang.
std::optional<Subject::Device> find_device(const engine::BackendInfo& info) {
  constexpr unsigned kPatience = 30;  // seconds
  using Text = std::array<char, 256>;
  struct Answer {
    Text name, driver, pci_address;
    bool is_cpu;
    uint64_t bytes;
  };
  void* page = mmap(nullptr, sizeof(Answer), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  const std::shared_ptr<Answer> answer(static_cast<Answer*>(page), [](Answer* p) { munmap(p, sizeof *p); });
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatience);
    try {
      const kernels::device::Description d = *info.make({})->device();
      d.name.copy(answer->name.data(), sizeof(Text) - 1);
      d.driver.copy(answer->driver.data(), sizeof(Text) - 1);
      d.pci_address.copy(answer->pci_address.data(), sizeof(Text) - 1);
      answer->is_cpu = d.is_cpu;
      answer->bytes = d.bytes;
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }
  int status = 1;
  if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) return std::nullopt;
  return Subject::Device{std::string(info.name), answer->name.data(),
                         answer->driver.data(),  answer->is_cpu,
                         answer->bytes,          kernels::device::pci_link(answer->pci_address.data())};
}

}  // namespace inferlab::worker
