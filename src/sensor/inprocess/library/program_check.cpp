#include "sensor/inprocess/library/program_check.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sensor/inprocess/library/settings.h"

namespace cuwarden::sensor {
namespace {

// The loader ignores LD_AUDIT in a program that gains privileges.
bool gains_privileges(const char* path, const struct stat& status) {
  if (call(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1) return false;
  const long uid = call(SYS_getuid);
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != uid) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != call(SYS_getgid)) ||
         (uid != 0 && call(SYS_getxattr, path, "security.capability", 0, 0) > 0);
}

template <class T>
bool read_at(long fd, uint64_t offset, T& value) {
  return call(SYS_pread64, fd, &value, sizeof value, offset) > 0;
}

std::string_view obstacle_in(long fd) {
  Elf64_Ehdr header{};
  if (!read_at(fd, 0, header) ||
      std::string_view(reinterpret_cast<char*>(header.e_ident), SELFMAG) != ELFMAG) {
    return {};
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "32-bit";
  // Linkers put the interpreter among the first segments.
  std::array<Elf64_Phdr, 16> segments{};
  read_at(fd, header.e_phoff, segments);
  for (size_t i = 0; i < segments.size() && i < header.e_phnum; ++i) {
    if (segments[i].p_type != PT_INTERP) continue;
    std::array<char, 128> name{};
    read_at(fd, segments[i].p_offset, name);
    name.back() = '\0';
    return std::string_view(name.data()).find("ld-musl") != std::string_view::npos ? "musl" : "";
  }
  return "static";
}

// These start no other program, and the driver itself runs the first.
bool is_setuid_helper(std::string_view path) {
  const std::string_view name = after(path, path.rfind('/') + 1);
  std::string_view helpers = "nvidia-modprobe fusermount fusermount3 mount umount ping ssh-keysign";
  while (!helpers.empty()) {
    if (take_item(helpers, ' ') == name) return true;
  }
  return false;
}

// A static helper hands the sensor on to its children, and can hardly open the driver itself. But
// a setuid program sheds it for good, and the command is what was asked to be checked.
void note(const char* path, std::string_view obstacle, Start start) {
  const protocol::Board* board = settings().board;
  const bool is_command =
      start == Start::kExec && board != nullptr && board->command_pid == own_pid();
  const bool blinds = is_command || (obstacle == "setuid" && !is_setuid_helper(path));
  decltype(protocol::Note::text) space;
  TextBuilder text(space.data(), space.size());
  text << (blinds ? "the sensor cannot enter " : "") << path << " (" << obstacle << ")";
  if (blinds) text << "; its loads were not checked";
  post_note(blinds ? protocol::NoteKind::kUnhooked : protocol::NoteKind::kUnentered, text.view());
}

// Returns whether `path` is a program at all.
bool check(const char* path, Start start) {
  struct stat status {};
  if (call(SYS_stat, path, &status) != 0 || !S_ISREG(status.st_mode) ||
      call(SYS_access, path, X_OK) != 0) {
    return false;
  }
  std::string_view obstacle;
  if (gains_privileges(path, status)) {
    obstacle = "setuid";
  } else if (const long fd = call(SYS_open, path, O_RDONLY | O_CLOEXEC); fd >= 0) {
    obstacle = obstacle_in(fd);
    call(SYS_close, fd);
  }
  // The loader, run as a program, has no interpreter but does honour LD_AUDIT.
  if (!obstacle.empty() && std::string_view(path).find("/ld-linux") == std::string_view::npos) {
    note(path, obstacle, start);
  }
  return true;
}

}  // namespace

void note_if_unenterable(const char* program, std::string_view search_path, Start start) {
  const std::string_view name = readable_string(program, PATH_MAX);
  if (name.empty()) return;
  if (search_path.empty() || name.find('/') != std::string_view::npos) {
    check(program, start);
    return;
  }
  // Small, because this may run on a small thread's stack.
  std::array<char, 1024> space;
  while (!search_path.empty()) {
    const std::string_view folder = take_item(search_path, ':');
    TextBuilder path(space.data(), space.size());
    if (check((path << (folder.empty() ? "." : folder) << "/" << name).c_str(), start)) return;
  }
}

}  // namespace cuwarden::sensor
