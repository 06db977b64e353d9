#include "output/outputs.h"

#include <sys/utsname.h>

#include "base/tell.h"
#include "gpucode/demangle.h"
#include "output/json_sink.h"
#include "output/queued_sink.h"
#include "output/terminal.h"

namespace cuwarden {
namespace {

constexpr std::chrono::seconds kStallLimit(3);

// A command line is for the alert store, and would only weigh on the queues.
void drop_evidence(Process& process) {
  process.command = std::vector<std::string>();
  process.parents = std::vector<Ancestor>();
}

}  // namespace

Outputs::Outputs() {
  utsname names{};
  uname(&names);
  const auto run_id = random_hex(16);
  last_ = {names.nodename, run_id ? *run_id : time_text(now())};
}

void Outputs::add(std::shared_ptr<Sink> sink) {
  const std::lock_guard lock(mutex_);
  sinks_.push_back(std::move(sink));
}

Status Outputs::add_for_command(const std::optional<std::string>& events_path, Writing writing) {
  std::vector<std::shared_ptr<Sink>> sinks;
  if (events_path) sinks.push_back(TRY(JsonSink::open(*events_path)));
  sinks.push_back(std::make_shared<TerminalSink>(demangle));
  for (std::shared_ptr<Sink>& sink : sinks) {
    if (writing == Writing::kQueued)
      sink = TRY(QueuedSink::start(sink, [](const Error& fault) { tell(fault.message); }));
    add(sink);
  }
  return Ok{};
}

void Outputs::publish(EventBody body, const Sink* except) {
  if (auto* load = std::get_if<LoadEvent>(&body)) drop_evidence(load->process);
  if (auto* gap = std::get_if<Gap>(&body); gap != nullptr && gap->process)
    drop_evidence(*gap->process);
  const std::lock_guard lock(mutex_);
  tally_.count(body);
  ++last_.seq;
  last_.time = now();
  std::swap(last_.body, body);
  for (const auto& sink : sinks_) {
    const Status written = sink.get() != except && sink->wants(last_) ? sink->write(last_) : Ok{};
    if (!written && !std::exchange(has_failed_, true)) tell(written.error().message);
  }
}

bool Outputs::flush() {
  std::unique_lock lock(mutex_);
  const auto sinks = sinks_;
  bool is_whole = !has_failed_;
  lock.unlock();
  for (const auto& sink : sinks) is_whole = sink->flush(kStallLimit) && is_whole;
  return is_whole;
}

Tally Outputs::tally() {
  const std::lock_guard lock(mutex_);
  return tally_;
}

}  // namespace cuwarden
