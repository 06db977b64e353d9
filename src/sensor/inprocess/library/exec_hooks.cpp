#include "sensor/inprocess/library/exec_hooks.h"

#include <fcntl.h>

#include <cstdarg>

#include "sensor/inprocess/library/child_environment.h"
#include "sensor/inprocess/library/program_check.h"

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
int (*real_system)(const char*) = nullptr;
void* (*real_popen)(const char*, const char*) = nullptr;
// posix_spawn and posix_spawnp, each in two symbol versions.
std::array<Spawn*, 4> real_spawns{};

std::string_view search_path() {
  const std::string_view path = find_variable(*environment_variable, "PATH");
  return path.data() != nullptr ? path : "/bin:/usr/bin";
}

const protocol::Route* route_for_child() {
  const protocol::Route* route = find_route();
  if (route == nullptr) {
    post_note(protocol::NoteKind::kUnhooked,
              "a program was started where the sensor's files are out of reach, as in a sandbox or "
              "as another user; "
              "its loads were not checked");
  } else if (call(SYS_geteuid) != call(SYS_getuid) || call(SYS_getegid) != call(SYS_getgid)) {
    // The loader takes that for a setuid program, and ignores LD_AUDIT.
    post_note(protocol::NoteKind::kUnhooked,
              "a program was started with an effective user or group that is not the real one; its "
              "loads were not checked");
  }
  return route;
}

template <class Run>
int with_sensor(Strings environment, Run start) {
  if (settings().board == nullptr) return start(environment);
  const protocol::Route* route = route_for_child();
  return has_route(environment, route) ? start(environment)
                                       : with_route(environment, route, "", start);
}

// system and popen give their shell `environ`, which other threads may be using. So the shell is
// told to set the variables itself.
template <class Run>
auto with_sensor_in_shell(const char* command, Run start) {
  const protocol::Route* route =
      settings().board != nullptr && command != nullptr ? route_for_child() : nullptr;
  if (route == nullptr || has_route(*environment_variable, route)) return start(command);
  const size_t size = std::string_view(command).size() + 2 * sizeof *route;
  TextBuilder script(static_cast<char*>(__builtin_alloca(size)), size);
  script << "export '" << route->settings.data() << "' '";
  write_audit_variable(script, "", route);
  return start((script << "'; " << command).c_str());
}

int hooked_system(const char* command) {
  return with_sensor_in_shell(command, real_system);
}

void* hooked_popen(const char* command, const char* mode) {
  return with_sensor_in_shell(command,
                              [&](const char* script) { return real_popen(script, mode); });
}

void note_if_unenterable_at(int folder, const char* path) {
  const std::string_view name = readable_string(path, protocol::kMaxPathSize);
  if (folder == AT_FDCWD || name.starts_with('/')) return note_if_unenterable(path);
  std::array<char, 512> space;
  TextBuilder whole(space.data(), space.size());
  whole << "/proc/self/fd/" << static_cast<uint64_t>(folder) << (name.empty() ? "" : "/") << name;
  note_if_unenterable(whole.c_str());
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
  note_if_unenterable_at(fd, "");
  return with_sensor(environment, [&](Strings with) { return real_fexecve(fd, arguments, with); });
}

int hooked_execveat(int folder, const char* path, Strings arguments, Strings environment,
                    int flags) {
  note_if_unenterable_at(folder, path);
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
  note_if_unenterable(path, kIndex < 2 ? std::string_view() : search_path(), Start::kSpawn);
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
  real_system = hook(libc, libc.find("system"), hooked_system);
  real_popen = hook(libc, libc.find("popen"), hooked_popen);
  hook(libc, libc.find("execv"), with_own_environment<hooked_execve>);
  hook(libc, libc.find("execvp"), with_own_environment<hooked_execvpe>);
  hook(libc, libc.find("execl"), with_argument_list<hooked_execve, false>);
  hook(libc, libc.find("execlp"), with_argument_list<hooked_execvpe, false>);
  hook(libc, libc.find("execle"), with_argument_list<hooked_execve, true>);
  hook_both_versions<0>(libc, "posix_spawn");
  hook_both_versions<2>(libc, "posix_spawnp");
}

}  // namespace cuwarden::sensor
