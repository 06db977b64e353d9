#pragma once

#include "sensor/ebpf/coverage.h"

struct ring_buffer;

namespace cuwarden {

// Hears of each process that CRIU restores, gives it its probes, and has it reported.
class RestoreWatch {
 public:
  RestoreWatch(Probes& probes, Drivers& drivers, HostCoverage& coverage)
      : probes_(probes), drivers_(drivers), coverage_(coverage) {}

  Status open();
  // One thread calls this over and over. It waits until there is work.
  void step();

 private:
  Probes& probes_;
  Drivers& drivers_;
  HostCoverage& coverage_;
  FileDescriptor link_;
  ring_buffer* ring_ = nullptr;  // It lasts as long as the program, like the sensor.
  std::vector<pid_t> pids_;
};

}  // namespace cuwarden
