#pragma once

// Each command's options, and its entry point, which gives the exit status. An error that comes
// back is shown as one line, with the status that the command has for errors.

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

inline constexpr int kExitClean = 0;
inline constexpr int kExitFindings = 1;
inline constexpr int kExitError = 2;
// For `learn` and `run`, whose other statuses belong to the command.
inline constexpr int kExitOwnError = 125;

struct InspectOptions {
  std::string file;
  bool kernels = false;
  bool json = false;
};
Result<int> inspect(const InspectOptions& options);

struct LearnOptions {
  std::string workload;
  std::string output;
  bool append = false;
  std::vector<std::string> command;
};
Result<int> learn(const LearnOptions& options);

struct RunOptions {
  std::vector<std::string> baselines;
  bool enforce = false;
  std::optional<std::string> events;
  int error_exitcode = 0;
  std::vector<std::string> command;
};
Result<int> run(const RunOptions& options);

struct ShowOptions {
  std::string baseline;
  bool modules = false;
  bool kernels = false;
  bool json = false;
};
Result<int> show_baseline(const ShowOptions& options);

}  // namespace cuwarden
