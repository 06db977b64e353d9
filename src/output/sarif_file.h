#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

// Where a SARIF log goes: a file, or standard output for "-".
class SarifFile {
 public:
  // Refuses a path that is one of `inputs`, or another file than a report in one that is a folder.
  static Result<SarifFile> choose(const std::string& path, const std::vector<std::string>& inputs);

  bool is_standard_output() const { return path_ == "-"; }
  // If a file cannot be replaced, it is removed, so that nobody takes it for this run's.
  Status write(std::string_view log) const;

 private:
  explicit SarifFile(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace cuwarden
