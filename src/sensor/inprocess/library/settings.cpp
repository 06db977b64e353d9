#include "sensor/inprocess/library/settings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {
namespace {

constinit Settings current;

protocol::Board* map_board(const char* path) {
  struct stat status {};
  // A path under /proc can outlive the parent and come to mean another process's file.
  if (call(SYS_stat, path, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size != sizeof(protocol::Board)) {
    return nullptr;
  }
  const long fd = call(SYS_open, path, O_RDWR | O_CLOEXEC);
  if (fd < 0) return nullptr;
  const long address =
      call(SYS_mmap, 0, sizeof(protocol::Board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  call(SYS_close, fd);
  return address < 0 ? nullptr : pointer_to<protocol::Board>(address);
}

}  // namespace

const Settings& settings() {
  return current;
}

void read_settings(char** environment) {
  const std::string_view value = find_variable(environment, protocol::kSettingsVariable);
  if (value.empty()) return;
  current.active = true;
  current.mode = static_cast<protocol::Mode>(value[0]);
  current.board = map_board(value.data() + 1);
  current.start_environment = environment;
  if (current.board != nullptr && current.board->command_pid == own_pid()) {
    current.board->command_entered = 1;
  }
}

std::string_view value_in(std::string_view entry, std::string_view name) {
  if (!entry.starts_with(name) || !after(entry, name.size()).starts_with('=')) return {};
  return after(entry, name.size() + 1);
}

std::string_view find_variable(char* const* environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view value = value_in(*environment, name);
    if (value.data() != nullptr) return value;
  }
  return {};
}

size_t count_entries(char* const* list) {
  size_t count = 0;
  while (list != nullptr && list[count] != nullptr) ++count;
  return count;
}

void post_note(protocol::NoteKind kind, std::string_view text) {
  protocol::Board* board = current.board;
  if (board == nullptr) return;
  if (kind == protocol::NoteKind::kUnhooked) ++board->unhooked;
  decltype(protocol::Note::text) fitted{};
  TextBuilder(fitted.data(), fitted.size()) << text;
  for (const protocol::Note& note : board->notes) {
    if (note.kind == kind && note.text == fitted) return;
  }
  const uint32_t index = board->note_count++;
  if (index >= board->notes.size()) return;
  protocol::Note& note = board->notes[index];
  note.pid = own_pid();
  note.text = fitted;
  note.kind = kind;
}

}  // namespace cuwarden::sensor
