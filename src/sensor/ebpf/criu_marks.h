#pragma once

#include <deque>

#include "sensor/ebpf/probes.h"

namespace cuwarden {

// Linux takes a breakpoint for a probe's only in a process that it has put a probe into, and kills
// any other. A restored process brings its breakpoints along, but is a child of CRIU, and inherits
// that standing. So the CRIU programs of the host get a probe that never fires. Threads may share
// it.
class CriuMarks {
 public:
  explicit CriuMarks(Probes& probes) : probes_(probes) {}

  static bool is_named_like_criu(std::string_view path) { return path.ends_with("/criu"); }
  // Those in the usual places.
  void mark_installed();
  // It passes over a file that is not root's.
  void mark(const FileDescriptor& program);

 private:
  Probes& probes_;
  std::mutex mutex_;
  std::deque<std::pair<uint64_t, Attachment>> marks_;  // By the address of the inode.
};

}  // namespace cuwarden
