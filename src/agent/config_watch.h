#pragma once

#include <functional>

#include "policy/agent_config.h"

namespace cuwarden {

// The configuration that the agent started with, and the way to read it again. For one thread.
class ConfigWatch {
 public:
  // With the flags applied, and checked.
  using Reader = std::function<Result<AgentConfig>()>;
  static Result<ConfigWatch> open(Reader read);

  const AgentConfig& first() const { return first_; }
  // True once the file differs and was the same at the call before, since an editor may write it in
  // several steps.
  bool has_settled_change();
  Result<AgentConfig> read_again();

 private:
  ConfigWatch(Reader read, AgentConfig first);

  Reader read_;
  AgentConfig first_;
  bool is_plain_file_;  // A pipe can be read only once.
  std::string read_stamp_;
  std::string seen_stamp_;
};

}  // namespace cuwarden
