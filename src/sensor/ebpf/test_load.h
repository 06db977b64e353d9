#pragma once

#include "sensor/ebpf/assembler.h"
#include "sensor/ebpf/probes.h"
#include "sensor/ebpf/ring.h"

namespace cuwarden {

// Has children of its own make load calls under probes, and checks that the very bytes arrive. It
// looks at no other process.
class TestLoads {
 public:
  static Result<TestLoads> prepare();

  // Without a driver, a function of this program stands in for one.
  Status prove_from_memory(const FileDescriptor* driver);
  // With the stand-in. It writes a module into `folder`.
  Status prove_by_path(const std::string& folder);

 private:
  TestLoads() = default;

  Result<Capture> capture_call(const FileDescriptor* driver, size_t api, const std::string& input);

  std::unique_ptr<Probes> probes_;
  std::unique_ptr<Ring> ring_;
};

}  // namespace cuwarden
