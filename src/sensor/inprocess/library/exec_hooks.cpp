#include "sensor/inprocess/library/exec_hooks.h"

#include <unistd.h>

#include <cstdarg>

#include "sensor/inprocess/library/program_check.h"
#include "sensor/inprocess/library/settings.h"

// These run after vfork and in signal handlers, so they write only to the stack and the board.

namespace cuwarden::sensor {
namespace {

using Strings = char* const*;
using Exec = int(const char*, Strings, Strings);
using Spawn = int(void*, const char*, const void*, const void*, Strings, Strings);

// A program that uses `environ` has its own copy of that variable, which libc then uses too.
char*** environment_variable = nullptr;
Exec* real_execve = nullptr;
Exec* real_execvpe = nullptr;
int (*real_fexecve)(int, Strings, Strings) = nullptr;
int (*real_execveat)(int, const char*, Strings, Strings, int) = nullptr;
// posix_spawn and posix_spawnp, each in two symbol versions.
std::array<Spawn*, 4> real_spawns{};

bool lists(std::string_view list, std::string_view item) {
  while (!list.empty()) {
    if (take_item(list, ':') == item) return true;
  }
  return false;
}

std::string_view search_path() {
  const std::string_view path = find_variable(*environment_variable, "PATH");
  return path.data() != nullptr ? path : "/bin:/usr/bin";
}

// Calls `start` with an environment that has the sensor. Where the library is out of reach, as
// after the run or in a new root, it has it not: the loader would complain on standard error.
template <class Start>
int with_sensor(Strings environment, Start start) {
  const protocol::Board* board = settings().board;
  if (board == nullptr) return start(environment);
  const std::string_view library = board->library_path.data();
  const bool reachable = call(SYS_access, library.data(), R_OK) == 0;
  std::string_view audit = find_variable(environment, protocol::kAuditVariable);
  const bool has_settings = !find_variable(environment, protocol::kSettingsVariable).empty();
  if (reachable ? has_settings && lists(audit, library) : !lists(audit, library)) {
    return start(environment);
  }

  const size_t size = protocol::kAuditVariable.size() + audit.size() + library.size() + 4;
  TextBuilder variable(static_cast<char*>(__builtin_alloca(size)), size);
  variable << protocol::kAuditVariable << "=" << (reachable ? library : "");
  while (!audit.empty()) {
    const std::string_view other = take_item(audit, ':');
    if (other != library) variable << (variable.view().ends_with('=') ? "" : ":") << other;
  }

  const size_t old_count = count_entries(environment);
  auto** entries = static_cast<char**>(__builtin_alloca((old_count + 3) * sizeof(char*)));
  size_t count = 0;
  for (char* entry : std::span(environment, old_count)) {
    if (value_in(entry, protocol::kAuditVariable).data() == nullptr &&
        value_in(entry, protocol::kSettingsVariable).data() == nullptr) {
      entries[count++] = entry;
    }
  }
  if (!variable.view().ends_with('=')) entries[count++] = variable.c_str();
  if (reachable) entries[count++] = const_cast<char*>(settings().variable.data());
  entries[count] = nullptr;
  return start(entries);
}

int hooked_execve(const char* path, Strings arguments, Strings environment) {
  note_if_unenterable(path);
  return with_sensor(environment, [&](Strings with) { return real_execve(path, arguments, with); });
}

int hooked_execvpe(const char* name, Strings arguments, Strings environment) {
  note_if_unenterable(name, search_path());
  return with_sensor(environment,
                     [&](Strings with) { return real_execvpe(name, arguments, with); });
}

int hooked_fexecve(int fd, Strings arguments, Strings environment) {
  return with_sensor(environment, [&](Strings with) { return real_fexecve(fd, arguments, with); });
}

int hooked_execveat(int folder, const char* path, Strings arguments, Strings environment,
                    int flags) {
  return with_sensor(environment, [&](Strings with) {
    return real_execveat(folder, path, arguments, with, flags);
  });
}

template <Exec* kExec>
int with_own_environment(const char* path, Strings arguments) {
  return kExec(path, arguments, *environment_variable);
}

// NOLINTBEGIN(cert-dcl50-cpp,clang-analyzer-valist.Uninitialized): execl and its kin are variadic
template <Exec* kExec, bool kTakesEnvironment>
int with_argument_list(const char* path, char* first, ...) {
  va_list list;
  va_start(list, first);
  size_t count = 0;
  for (const char* next = first; next != nullptr; next = va_arg(list, char*)) ++count;
  Strings environment = kTakesEnvironment ? va_arg(list, Strings) : *environment_variable;
  va_end(list);

  auto** arguments = static_cast<char**>(__builtin_alloca((count + 1) * sizeof(char*)));
  arguments[0] = first;
  va_start(list, first);
  for (size_t i = 1; i <= count; ++i) arguments[i] = va_arg(list, char*);
  va_end(list);
  return kExec(path, arguments, environment);
}
// NOLINTEND(cert-dcl50-cpp,clang-analyzer-valist.Uninitialized)

template <size_t kIndex>
int hooked_spawn(void* pid, const char* path, const void* actions, const void* attributes,
                 Strings arguments, Strings environment) {
  note_if_unenterable(path, kIndex < 2 ? std::string_view() : search_path());
  return with_sensor(environment, [&](Strings with) {
    return real_spawns[kIndex](pid, path, actions, attributes, arguments, with);
  });
}

// Returns the real function.
template <class Function>
Function* hook(const LoadedObject& libc, Elf64_Sym* symbol, Function* replacement) {
  if (symbol == nullptr) return nullptr;
  auto* real = pointer_to<Function>(libc.address(*symbol));
  libc.redirect(*symbol, address_of(replacement));
  return real;
}

template <size_t kIndex>
void hook_both_versions(const LoadedObject& libc, std::string_view name) {
  Elf64_Sym* first = libc.find(name);
  real_spawns[kIndex] = hook(libc, first, hooked_spawn<kIndex>);
  real_spawns[kIndex + 1] = hook(libc, libc.find(name, first), hooked_spawn<kIndex + 1>);
}

}  // namespace

void note_program(const LoadedObject& program) {
  for (const std::string_view name : {"environ", "__environ"}) {
    if (const uintptr_t copy = program.address(name))
      environment_variable = pointer_to<char**>(copy);
  }
}

void hook_exec_calls(const LoadedObject& libc) {
  if (environment_variable == nullptr) note_program(libc);
  if (environment_variable == nullptr || libc.find("execvpe") == nullptr) return;
  real_execve = hook(libc, libc.find("execve"), hooked_execve);
  real_execvpe = hook(libc, libc.find("execvpe"), hooked_execvpe);
  real_fexecve = hook(libc, libc.find("fexecve"), hooked_fexecve);
  real_execveat = hook(libc, libc.find("execveat"), hooked_execveat);
  hook(libc, libc.find("execv"), with_own_environment<hooked_execve>);
  hook(libc, libc.find("execvp"), with_own_environment<hooked_execvpe>);
  hook(libc, libc.find("execl"), with_argument_list<hooked_execve, false>);
  hook(libc, libc.find("execlp"), with_argument_list<hooked_execvpe, false>);
  hook(libc, libc.find("execle"), with_argument_list<hooked_execve, true>);
  hook_both_versions<0>(libc, "posix_spawn");
  hook_both_versions<2>(libc, "posix_spawnp");
}

}  // namespace cuwarden::sensor
