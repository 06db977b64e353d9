#include "sensor/inprocess/coverage.h"

#include <unistd.h>

#include "base/text.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr uint64_t kTicksPerLook = 1000 / protocol::kHeartbeatMilliseconds;

bool maps(const std::vector<Mapping>& mappings, std::string_view name) {
  return std::any_of(mappings.begin(), mappings.end(), [&](const Mapping& mapping) {
    return mapping.path.find(name) != std::string::npos;
  });
}

// The files of a process that only hides from debuggers belong to root, but its folder does not.
bool runs_as_another_user(pid_t pid) {
  struct stat status {};
  return stat(proc_path(pid, "").c_str(), &status) == 0 && status.st_uid != geteuid();
}

// The sensor does not see what such a helper starts. Stock jobs run these, which start nothing.
bool may_change_user(std::string_view helper) {
  return !helper.ends_with("(setuid)") && helper.find("/ldconfig") == std::string_view::npos;
}

}  // namespace

void Coverage::tick() {
  read_board();
  if (++ticks_ % kTicksPerLook == 0) look_at_processes();
}

void Coverage::finish(const Process& command) {
  read_board();
  const protocol::Board& board = files_.board();
  if (board.command_entered == 0) {
    report(
        "the sensor could not enter the command, which happens with a static, setuid or musl "
        "program; its own loads were not checked",
        command);
  }
  if (board.unhooked != 0 && !saw_unhooked_) {
    report("some loads could pass the sensor by", std::nullopt);
  }
  if (descendants_.any()) {
    const std::vector<pid_t> left = descendants_.list();
    report(fmt::format("{} outlived the command; what is loaded from now on is not checked",
                       counted(std::max<size_t>(left.size(), 1), "process")),
           left.empty() ? std::nullopt : std::optional(describe_process(left.front())));
  }
}

void Coverage::read_board() {
  const protocol::Board& board = files_.board();
  for (size_t i = 0; i < board.notes.size(); ++i) {
    if (notes_read_[i] || board.notes.at(i).kind == protocol::NoteKind::kEmpty) continue;
    notes_read_.set(i);
    take_note(board.notes.at(i));
  }
  if (const uint64_t lost = board.lost; lost > lost_) {
    Gap gap;
    gap.kind = GapKind::kLost;
    gap.count = lost - std::exchange(lost_, lost);
    gap.reason =
        counted(gap.count, "load") + " got no verdict: cuwarden was stalled or out of reach";
    handler_.on_gap({}, std::move(gap));
  }
}

void Coverage::take_note(const protocol::Note& note) {
  const std::string text(up_to_nul({note.text.data(), note.text.size()}));
  if (note.kind == protocol::NoteKind::kGpu) {
    gpus_.insert(text);
  } else if (note.kind == protocol::NoteKind::kUnhooked) {
    saw_unhooked_ = true;
    report(text, describe_process(note.pid));
  } else if (may_change_user(text) && files_.may_be_out_of_reach()) {
    report(text +
               " may have changed to a user who cannot reach the sensor; set TMPDIR to a folder "
               "that all users can enter",
           describe_process(note.pid));
  } else {
    unentered_.insert(text);
  }
}

void Coverage::look_at_processes() {
  std::set<Program> settled;
  std::set<Program> closed;
  for (const pid_t pid : descendants_.list()) {
    const ProcessStatus status = read_status(pid).value_or(ProcessStatus{});
    const Program program(pid, status.start_ticks, status.stack_start);
    if (settled_.contains(program)) {
      settled.insert(program);
    } else if (const auto mappings = read_mappings(pid)) {
      if (!maps(*mappings, "/libcuda.so")) continue;
      settled.insert(program);
      // A process that ends while it is read gives only the first part of its mappings.
      const auto again = maps(*mappings, files_.board_name()) ? mappings : read_mappings(pid);
      if (!again || again->empty() || maps(*again, files_.board_name())) continue;
      report("a process has opened the CUDA driver without the sensor", describe_process(pid));
    } else if (geteuid() != 0 && runs_as_another_user(pid)) {
      // Only one that lasts: the driver itself briefly runs the setuid nvidia-modprobe.
      closed.insert(program);
      if (!closed_at_last_look_.contains(program)) continue;
      settled.insert(program);
      report("a process has become another user, as with sudo; its loads are not checked",
             describe_process(pid));
    }
  }
  settled_ = std::move(settled);
  closed_at_last_look_ = std::move(closed);
}

void Coverage::report(std::string reason, std::optional<Process> process) {
  Gap gap;
  gap.reason = std::move(reason);
  gap.process = std::move(process);
  handler_.on_gap({}, std::move(gap));
}

}  // namespace cuwarden
