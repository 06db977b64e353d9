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
  std::string workload;                   // Empty if there is none, or the claim is not allowed.
  std::string reason;                     // Why it is empty, for people.
  bool enforce = false;                   // Kill after a finding.
  bool kill_undeclared = false;           // Kill when there is no usable baseline.
  bool kill_mining = false;               // Kill for mining traits in code that no baseline holds.
  std::set<std::string> shared;           // Other workloads, whose baselines apply too.
  std::set<std::string> enforced_shared;  // Those of them whose revocations always kill.
  std::optional<uid_t> user;              // Who started its container, or its Slurm job.
  std::optional<SlurmJob> slurm;
  bool is_node_software = false;

  // Adds what the sensor does not know.
  void describe(Process& process) const;
  bool stops_for(const Verdict& verdict, bool has_own_baseline) const;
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
  // Until the node's pods have been listed once, if they are watched at all.
  Status wait_for_pods(std::chrono::seconds limit);
  // By what was once recorded of it.
  bool is_node_software(const Process& process) const;
  // Forgets cgroups that have been gone for a while.
  void sweep();
  // One for each new pod that the agent cannot see into. It may ask the API server. For one thread.
  std::vector<Gap> gaps_for_sandboxed_pods();

  std::shared_ptr<const WorkloadSettings> settings() const;
  // They apply from the next load on. How the API server is reached stays as it was.
  void replace_settings(WorkloadSettings settings);

 private:
  struct State;
  explicit Declarations(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace cuwarden
