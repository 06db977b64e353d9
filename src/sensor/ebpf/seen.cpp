#include "sensor/ebpf/seen.h"

#include <unistd.h>

#include <span>

#include "base/text.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

Bytes filled_part(std::span<const char> room, size_t size) {
  return {room.data(), std::min(room.size(), size)};
}

std::string text_of(const cw_path& path) {
  const auto names = split(filled_part(path.names, path.size), std::string_view("\0", 1));
  std::string text = path.is_whole != 0 ? "" : "...";
  for (auto name = names.rbegin(); name != names.rend(); ++name) text.append("/").append(*name);
  return text.empty() ? "/" : text;
}

}  // namespace

HostProcess seen_process(const cw_process_record& record) {
  HostProcess seen;
  ProcessRef& place = seen.ref;
  place.pid = static_cast<pid_t>(record.pid);
  place.start_ticks = record.start_time / (1'000'000'000 / sysconf(_SC_CLK_TCK));
  place.uid = record.uid;
  place.cgroup_id = record.cgroup_id;
  place.cgroup = text_of(record.cgroup);
  for (const cw_ancestor& parent :
       std::span(record.parents).first(std::min<size_t>(record.parent_count, CW_PARENTS))) {
    place.parents.push_back({static_cast<pid_t>(parent.pid),
                             std::string(up_to_nul({parent.name, sizeof parent.name}))});
  }
  Process& process = seen.process;
  process.pid = place.pid;
  process.start_time = time_of_start(place.start_ticks);
  process.exe = text_of(record.exe);
  process.uid = place.uid;
  process.command = split_command(filled_part(record.command, record.command_size));
  process.parents = place.parents;
  process.cgroup = place.cgroup;
  seen.root_start_time = record.root_start_time;
  seen.root = {record.root_mount, record.root_inode};
  return seen;
}

HostFile seen_file(const cw_file_record& record) {
  return {record.identity, text_of(record.path), record.mount};
}

}  // namespace cuwarden
