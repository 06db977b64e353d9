#pragma once

#include <sys/stat.h>

#include <array>

#include "base/module_extent.h"
#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {

// The file that a load call names. It is opened once, for both cuwarden and the driver, since the
// path may lead to another file by the time of the verdict.
class PathFile {
 public:
  explicit PathFile(uintptr_t path);  // Not to be trusted to point anywhere.
  PathFile(const PathFile&) = delete;
  PathFile& operator=(const PathFile&) = delete;
  ~PathFile();

  std::string_view path() const { return path_; }
  cw_fault fault() const { return fault_; }
  int descriptor() const { return static_cast<int>(fd_); }  // Or -errno.

  // What to hand to the driver in place of the path.
  uintptr_t path_for_driver() const { return for_driver_; }
  // Leaves a note if that no longer leads to the file as it was opened.
  bool check_unchanged() const;

 private:
  uintptr_t for_driver_;
  std::string_view path_;
  cw_fault fault_ = CW_FAULT_NONE;
  long fd_ = -1;
  struct stat opened_ {};
  std::array<char, 32> link_{};
};

}  // namespace cuwarden::sensor
