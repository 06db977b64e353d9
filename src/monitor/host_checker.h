#pragma once

#include "monitor/alerting.h"
#include "monitor/baseline_folder.h"
#include "monitor/contents.h"
#include "monitor/enforcer.h"
#include "monitor/outputs.h"
#include "sensor/ebpf/host_handler.h"
#include "workload/declarations.h"

namespace cuwarden {

// Gives each load the verdict of its own workload, and acts on it.
class HostChecker : public HostHandler {
 public:
  HostChecker(Declarations& declarations, BaselineFolder& baselines, ContentReader& contents,
              Recorder& recorder, Outputs& outputs);

  void on_gpu_process(const Whereabouts& process) override;
  bool on_load(const Whereabouts& process, HostLoad load) override;
  void on_gap(const Whereabouts* process, Gap gap) override;
  void on_notice(Notice notice) override { outputs_.post(std::move(notice)); }

 private:
  void report_undeclared(const Whereabouts& process, const Declaration& declaration, HostLoad load);
  Action kill(const Whereabouts& process);

  Declarations& declarations_;
  BaselineFolder& baselines_;
  ContentReader& contents_;
  Outputs& outputs_;
  Alerting alerting_;
  Enforcer enforcer_;
};

}  // namespace cuwarden
