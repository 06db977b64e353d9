#pragma once

#include "base/generations.h"
#include "sensor/ebpf/caller_files.h"
#include "sensor/ebpf/coverage.h"
#include "sensor/ebpf/criu_marks.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {

// Finds drivers among the files that processes map, and gets probes onto them.
class Discovery {
 public:
  Discovery(Probes& probes, MappingWatch& watch, Drivers& drivers, HostCoverage& coverage,
            TenantFiles& files, CallerFiles& callers, CriuMarks& criu_marks, LoadHandler& handler);

  // Looks at the processes that are already there, and waits for a while until that is done.
  void catch_up();
  // Waits for a while until all that has been noticed is looked at.
  void wait_until_idle();
  // One thread calls this over and over. It waits for about a second at most.
  void step();
  // Any thread may call it. `time` is the earliest at which it can have mapped a file unnoticed.
  void look_at_process(pid_t pid, uint64_t time);

 private:
  void on_event(MappingEvent event);
  void look_at(const MappingEvent& event);
  void note_compiler(const MappingEvent& event);
  void look_at_ended(const MappingEvent& event);
  Result<FileDescriptor> open_mapped(const MappingEvent& event, const MappedRegion& region);
  void examine(const MappingEvent& event, const std::optional<HostProcess>& process,
               Result<FileDescriptor> file, const cw_file_identity& identity);
  std::optional<HostProcess> meet(pid_t pid);
  bool is_ordinary(const std::string& key);
  void skip_like_events(const MappingEvent& event, const cw_file_identity& file);
  void mark_ordinary(const std::string& key, bool briefly);

  Probes& probes_;
  MappingWatch& watch_;
  Drivers& drivers_;
  HostCoverage& coverage_;
  TenantFiles& files_;
  CallerFiles& callers_;
  CriuMarks& criu_marks_;
  LoadHandler& handler_;
  uint64_t last_step_;
  uint64_t last_turn_ = 0;
  std::atomic<bool> has_dropped_{false};
  std::optional<uint64_t> dropped_since_;

  // Files that are no drivers: by identity, and for a moment by what an event says of them.
  std::mutex mutex_;
  Generations<std::string, bool> ordinary_;
  Generations<std::string, bool> briefly_ordinary_;

  FairQueue meetings_;
  FairQueue lanes_;  // One for each file system, as any of them can hang.
};

}  // namespace cuwarden
