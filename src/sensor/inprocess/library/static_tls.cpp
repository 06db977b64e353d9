#include "sensor/inprocess/library/static_tls.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "sensor/inprocess/library/child_environment.h"

namespace cuwarden::sensor {
namespace {

using protocol::kTlsTunable;
using protocol::kTunablesVariable;

constexpr uint64_t kTunableDefault = 512;
// glibc adds this much for an audit library, and this one uses none.
constexpr uint64_t kSpare = 288;
// The block is aligned to this, unless the program itself asks for more.
constexpr uint64_t kBlockAlignment = 64;
constexpr size_t kMaxCommandLine = 1 << 20;

uint64_t needed = 0;

uint64_t reserved_by(std::string_view tunables) {
  uint64_t reserved = kTunableDefault;
  while (!tunables.empty()) {
    const std::string_view digits = value_in(take_item(tunables, ':'), kTlsTunable);
    if (digits.empty()) continue;
    reserved = 0;
    for (const char digit : digits) reserved = reserved * 10 + (digit - '0');
  }
  return reserved;
}

const char* started_as() {
  char** environment = settings().start_environment;
  const auto* entry =
      pointer_to<Elf64_auxv_t>(address_of(environment + count_entries(environment) + 1));
  while (entry->a_type != AT_NULL && entry->a_type != AT_EXECFN) ++entry;
  return entry->a_type == AT_EXECFN ? pointer_to<const char>(entry->a_un.a_val) : "";
}

bool is_running(const char* path) {
  struct stat named {};
  struct stat running {};
  return call(SYS_stat, "/proc/self/exe", &running) == 0 && call(SYS_stat, path, &named) == 0 &&
         named.st_dev == running.st_dev && named.st_ino == running.st_ino;
}

// As the kernel has them: a loader that was run as the program has dropped its own from argv.
char** original_arguments() {
  const long space = call(SYS_mmap, 0, (1 + sizeof(char*)) * kMaxCommandLine,
                          PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const long fd = call(SYS_open, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  const long size = space < 0 || fd < 0 ? -1 : call(SYS_read, fd, space, kMaxCommandLine);
  if (fd >= 0) call(SYS_close, fd);
  if (size <= 0 || static_cast<size_t>(size) == kMaxCommandLine) return nullptr;
  char** arguments = pointer_to<char*>(space + kMaxCommandLine);
  std::string_view rest(pointer_to<char>(space), size);
  for (size_t count = 0; !rest.empty(); ++count)
    arguments[count] = const_cast<char*>(take_item(rest, '\0').data());
  return arguments;
}

// By the name it was started with, where possible, so that it keeps that name in `ps`.
int restart(char* const* environment) {
  char** arguments = original_arguments();
  if (arguments == nullptr) return -1;
  const std::string_view started = started_as();
  if (is_running(started.data())) call(SYS_execve, started.data(), arguments, environment);
  // For a script, the kernel has put its interpreter and perhaps one option first.
  const bool is_loader = std::string_view(arguments[0]).find("ld-linux") != std::string_view::npos;
  for (size_t i = 1; !is_loader && i <= 2 && arguments[i] != nullptr; ++i) {
    if (started == arguments[i]) call(SYS_execve, started.data(), arguments + i, environment);
  }
  return static_cast<int>(call(SYS_execve, "/proc/self/exe", arguments, environment));
}

}  // namespace

void make_room_for_tls(const LoadedObject& library) {
  const Elf64_Phdr* tls = library.segment(PT_TLS);
  if (tls == nullptr || settings().board == nullptr) return;
  char** environment = settings().start_environment;
  if (library.needs_static_tls() && tls->p_align > kBlockAlignment) {
    post_note(protocol::NoteKind::kUnhooked,
              "a program's thread-local storage cannot work with the sensor, so it runs unchecked");
    with_route(environment, nullptr, "", restart);
  }
  // All of it counts, as any other object may need this one's to be static.
  needed += tls->p_memsz + tls->p_align;
  const std::string_view tunables = find_variable(environment, kTunablesVariable);
  if (needed + kTunableDefault <= reserved_by(tunables) + kSpare) return;
  const protocol::Route* route = find_route();
  if (route == nullptr) return;

  const size_t size = tunables.size() + 100;
  TextBuilder variable(static_cast<char*>(__builtin_alloca(size)), size);
  variable << kTunablesVariable << "=" << tunables << (tunables.empty() ? "" : ":");
  variable << kTlsTunable << "=" << needed + protocol::kTlsReserve;
  with_route(environment, route, variable.view(), restart);
}

}  // namespace cuwarden::sensor
