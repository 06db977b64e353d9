#pragma once

#include "agent/baseline_folder.h"
#include "output/outputs.h"
#include "pipeline/alerting.h"
#include "pipeline/contents.h"
#include "pipeline/enforcer.h"
#include "policy/declarations.h"
#include "sensor/ebpf/host_handler.h"

namespace cuwarden {

// Gives each load the verdict of its own workload, and acts on it.
class HostChecker : public HostHandler {
 public:
  HostChecker(Declarations& declarations, BaselineFolder& baselines, ContentReader& contents,
              Recorder& recorder, Outputs& outputs);

  void on_gpu_process(const ProcessRef& process) override;
  bool on_load(const ProcessRef& process, HostLoad load) override;
  void on_gap(const ProcessRef* process, Gap gap) override;
  void on_notice(Notice notice) override { outputs_.post(std::move(notice)); }

 private:
  void report_undeclared(const ProcessRef& process, const Declaration& declaration, HostLoad load);
  Action kill(const ProcessRef& process);

  Declarations& declarations_;
  BaselineFolder& baselines_;
  ContentReader& contents_;
  Outputs& outputs_;
  Alerting alerting_;
  Enforcer enforcer_;
};

}  // namespace cuwarden
