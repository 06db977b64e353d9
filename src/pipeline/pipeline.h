#pragma once

#include <shared_mutex>

#include "alerts/alert_store.h"
#include "base/fair_queue.h"
#include "inventory/running_processes.h"
#include "output/outputs.h"
#include "pipeline/decided_load.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Takes each load through identify, decide and act on the sensor's thread. Explaining, storing and
// publishing follow on other threads, in each job's own order, and hold up no decision.
class Pipeline : public LoadHandler {
 public:
  // All in which `run` and the agent differ. The functions are called from many threads.
  struct Setup {
    std::function<Declaration(const ProcessRef&)> identify;
    // With the job's own baselines and the shared ones, of which there may be none. Null if one of
    // them cannot be opened.
    std::function<std::shared_ptr<const Judge>(const Declaration&)> judge_for;
    // Stops a process that must not go on, and says how.
    std::function<Result<Action>(const ProcessRef&)> enforce;
    // Hears of a fault of cuwarden's own.
    std::function<void(Notice)> notify;
    bool needs_every_origin = false;
    // Only the agent has these.
    Catalogue* catalogue = nullptr;
    RunningProcesses* running = nullptr;
  };

  Pipeline(Setup setup, ContentReader& contents, AlertStore& store, Outputs& outputs);

  void on_gpu_process(const ProcessRef& process) override;
  Answer on_load(Load taken) override;
  void on_gap(const ProcessRef& process, Gap gap) override;
  void on_notice(const Notice& notice) override { setup_.notify(notice); }
  bool needs_bytes(const ProcessRef& process, const Digest& digest, Time time) override;
  bool needs_every_origin() const override { return setup_.needs_every_origin; }
  bool may_be_generator(const ProcessRef& process, std::string_view path) override;

  // Reports the modules that running processes loaded before they were revoked, and acts on them.
  void recheck_running_processes();

  // Acts on no more loads, and reports all that it has decided: with no explanation, if that takes
  // longer than `patience`. So no kill goes unrecorded.
  void finish(std::chrono::seconds patience);

 private:
  struct Report;

  std::shared_ptr<const Judge> judge_for(const ProcessRef& process) const;
  void note_running(const DecidedLoad& decided, uint64_t reloads) const;
  void recheck(const RunningProcesses::Snapshot& running, const Judge& judge);
  // Stops the process if it must, and puts the report among the unpublished. Gives false once that
  // is too late.
  bool act_on(const std::shared_ptr<Report>& report, const ProcessRef& process, bool must_stop);
  Action stop(const ProcessRef& process);
  void queue(uint64_t lane, const std::shared_ptr<Report>& report);
  void publish(Report& report, const std::vector<Verdict>& explained);
  void publish(EventBody event, Action action, std::optional<Bytes> bytes = {},
               const LoadedModule* owner_of_bytes = nullptr);
  uint64_t alert_from(const Result<uint64_t>& recorded);

  const Setup setup_;
  ContentReader& contents_;
  AlertStore& store_;
  Outputs& outputs_;
  std::atomic<bool> is_store_failing_{false};

  std::shared_mutex acting_;  // Shared from an action until its report is queued.
  bool is_finished_ = false;

  std::mutex mutex_;
  std::condition_variable published_;
  std::map<uint64_t, std::shared_ptr<Report>> unpublished_;  // In order of arrival.
  uint64_t last_report_ = 0;
  FairQueue reporters_;  // Last, as it waits for its work when it ends.
};

}  // namespace cuwarden
