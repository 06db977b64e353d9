#include "output/outputs.h"

#include "output/json_sink.h"
#include "output/pod_events.h"
#include "output/terminal.h"

namespace cuwarden {
namespace {

constexpr std::chrono::minutes kTerminalPeriod(10);

// Evidence is for the store, and would only weigh on the queues.
void drop_evidence(Process& process) {
  process.command = std::vector<std::string>();
  process.parents = std::vector<Ancestor>();
}

}  // namespace

Status Outputs::open(const AgentConfig& config) {
  const std::string run_id = TRY(random_hex(16));
  // A demangler is a parser too, and this process is root's.
  const auto mangled = [](std::string_view name) { return std::string(name); };
  terminal_ = std::make_unique<Outbox>(
      run_id, std::make_unique<TerminalSink>(mangled, kTerminalPeriod), [](const Error&) {});
  if (!config.events.empty()) {
    json_ = std::make_unique<Outbox>(
        run_id, TRY(JsonSink::open(config.events, JsonSink::Rotation::kFollow)),
        [this](const Error& error) {
          const Notice notice{.type = "agent",
                              .status = "events_failed",
                              .reason = error.message,
                              .is_fault = true};
          metrics_.count(notice);
          terminal_->post(notice);
        });
  }
  if (const auto& cluster = config.workloads.kubernetes; cluster && cluster->posts_events) {
    pod_events_ = TRY(PodEvents::start(cluster->access, cluster->node_name,
                                       [this](Notice notice) { post(std::move(notice)); }));
  }
  return Ok{};
}

void Outputs::post(LoadEvent load) {
  metrics_.count(load);
  drop_evidence(load.process);
  if (is_finding(load.verdict.kind) || load.verdict.kind == VerdictKind::kGenerated) {
    terminal_->post(load);
    if (pod_events_) (void)pod_events_->write({.time = now(), .body = load});
  }
  if (json_) json_->post(std::move(load));
}

void Outputs::post(Gap gap) {
  metrics_.count(gap);
  if (gap.process) drop_evidence(*gap.process);
  terminal_->post(gap);
  if (pod_events_) (void)pod_events_->write({.time = now(), .body = gap});
  if (json_) json_->post(std::move(gap));
}

void Outputs::post(Notice notice) {
  metrics_.count(notice);
  terminal_->post(notice);
  if (json_) json_->post(std::move(notice));
}

void Outputs::flush(std::chrono::milliseconds limit) {
  if (json_) json_->wait_until_empty(limit);
  if (terminal_) terminal_->wait_until_empty(limit);
}

}  // namespace cuwarden
