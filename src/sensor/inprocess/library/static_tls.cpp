#include "sensor/inprocess/library/static_tls.h"

#include <linux/limits.h>
#include <sys/stat.h>

#include "sensor/inprocess/library/settings.h"
#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {
namespace {

constexpr std::string_view kTunablesVariable = "GLIBC_TUNABLES";
constexpr std::string_view kTunable = "glibc.rtld.optional_static_tls";
constexpr uint64_t kTunableDefault = 512;
// glibc adds 288 bytes for an audit library, and this one uses none. The rest is borrowed from what
// it keeps for dlopen, so that libgomp and its like need no fresh start.
constexpr uint64_t kSpare = 512;

uint64_t needed = 0;

uint64_t reserved_by(std::string_view tunables) {
  uint64_t reserved = kTunableDefault;
  while (!tunables.empty()) {
    const std::string_view digits = value_in(take_item(tunables, ':'), kTunable);
    if (digits.empty()) continue;
    reserved = 0;
    for (const char digit : digits) reserved = reserved * 10 + (digit - '0');
  }
  return reserved;
}

uintptr_t auxiliary_value(uint64_t type) {
  char** environment = settings().start_environment;
  for (const auto* entry =
           pointer_to<Elf64_auxv_t>(address_of(environment + count_entries(environment) + 1));
       entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type == type) return entry->a_un.a_val;
  }
  return 0;
}

// The name it was started by, which keeps its name in `ps`, unless that was a script's.
const char* own_program(std::array<char, PATH_MAX>& space) {
  const char* started = pointer_to<const char>(auxiliary_value(AT_EXECFN));
  struct stat named {};
  struct stat running {};
  if (call(SYS_stat, "/proc/self/exe", &running) != 0) return nullptr;
  if (call(SYS_stat, started, &named) == 0 && named.st_dev == running.st_dev &&
      named.st_ino == running.st_ino) {
    return started;
  }
  return call(SYS_readlink, "/proc/self/exe", space.data(), space.size() - 1) > 0 ? space.data()
                                                                                  : nullptr;
}

void restart(std::string_view tunables, uint64_t reserve) {
  std::array<char, PATH_MAX> space{};
  const char* program = own_program(space);
  // Without a base the loader itself was the program, and has dropped its own arguments.
  if (program == nullptr || auxiliary_value(AT_BASE) == 0) return;

  const size_t size = tunables.size() + 100;
  TextBuilder variable(static_cast<char*>(__builtin_alloca(size)), size);
  variable << kTunablesVariable << "=" << tunables << (tunables.empty() ? "" : ":");
  variable << kTunable << "=" << reserve;

  char** old = settings().start_environment;
  auto** environment =
      static_cast<char**>(__builtin_alloca((count_entries(old) + 2) * sizeof(char*)));
  size_t count = 0;
  for (; *old != nullptr; ++old) {
    if (value_in(*old, kTunablesVariable).data() == nullptr) environment[count++] = *old;
  }
  environment[count++] = variable.c_str();
  environment[count] = nullptr;
  call(SYS_execve, program, settings().start_arguments, environment);
}

}  // namespace

void make_room_for_tls(const LoadedObject& library) {
  const Elf64_Phdr* tls = library.segment(PT_TLS);
  if (tls == nullptr || !library.needs_static_tls()) return;
  needed += tls->p_memsz + tls->p_align;
  const std::string_view tunables = find_variable(settings().start_environment, kTunablesVariable);
  if (needed + kTunableDefault > reserved_by(tunables) + kSpare) {
    restart(tunables, needed + kTunableDefault);
  }
}

}  // namespace cuwarden::sensor
