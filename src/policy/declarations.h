#pragma once

#include <functional>
#include <memory>

#include "base/result.h"
#include "model/event.h"
#include "model/process_ref.h"
#include "policy/settings.h"

namespace cuwarden {

struct Declaration {
  Container container;
  std::optional<Pod> pod;
  std::string workload;          // Empty if there is none, or the claim is not allowed.
  std::string reason;            // Why it is empty, for people.
  bool enforce = false;          // Kill after a finding.
  bool kill_undeclared = false;  // Kill when there is no usable baseline.
};

// Which workload each process belongs to. Any thread may call it.
class Declarations {
 public:
  // `notify` is called from any thread, until the object is destroyed.
  static Result<std::unique_ptr<Declarations>> start(WorkloadSettings settings,
                                                     std::function<void(Notice)> notify);
  ~Declarations();

  // Once asked, it still answers when process and container are gone. May wait briefly for a
  // cgroup's pod.
  Declaration of(const ProcessRef& process);
  // Forgets cgroups that have been gone for a while.
  void sweep();

 private:
  struct State;
  explicit Declarations(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace cuwarden
