#include "sensor/ebpf/privileges.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/text.h"

namespace cuwarden {
namespace {

bool has(unsigned capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

}  // namespace

Status check_privileges() {
  std::vector<std::string_view> missing;
  if (!has(CAP_SYS_ADMIN)) missing.emplace_back("CAP_SYS_ADMIN");
  if (!has(CAP_SYS_PTRACE)) missing.emplace_back("CAP_SYS_PTRACE");
  if (!has(CAP_DAC_READ_SEARCH) && !has(CAP_DAC_OVERRIDE))
    missing.emplace_back("CAP_DAC_READ_SEARCH");
  if (missing.empty()) return Ok{};
  return fail(
      "the agent lacks {}; run it as root, or use `cuwarden run`, which needs no privileges",
      join(missing, ", "));
}

std::vector<std::string> missing_lesser_privileges() {
  std::vector<std::string> missing;
  if (!has(CAP_KILL)) missing.emplace_back("CAP_KILL, to enforce and to end a worker that hangs");
  if (!has(CAP_SETUID) || !has(CAP_SETGID)) {
    missing.emplace_back("CAP_SETUID and CAP_SETGID, to run its workers as nobody");
  }
  return missing;
}

}  // namespace cuwarden
