#include "sensor/ebpf/criu_marks.h"

#include <linux/magic.h>

#include "sensor/ebpf/host_drivers.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxMarks = 8;

}  // namespace

void CriuMarks::mark_installed() {
  const auto root = open_host_root();
  if (!root) return;
  for (const char* folder : {"/usr/sbin", "/usr/bin", "/usr/local/sbin", "/usr/local/bin"}) {
    if (const auto file = open_under(*root, fmt::format("{}/criu", folder))) mark(*file);
  }
}

void CriuMarks::mark(const FileDescriptor& program) {
  struct stat status {};
  if (fstat(program.get(), &status) != 0 || status.st_uid != 0) return;
  const auto identity = probes_.identify(program.get());
  if (!identity || identity->file_system == FUSE_SUPER_MAGIC) return;
  const std::lock_guard lock(mutex_);
  const auto is_same = [&](const auto& mark) { return mark.first == identity->address; };
  if (std::ranges::any_of(marks_, is_same)) return;
  if (auto attachment = probes_.mark(program.get()))
    marks_.emplace_back(identity->address, std::move(*attachment));
  if (marks_.size() > kMaxMarks) marks_.pop_front();
}

}  // namespace cuwarden
