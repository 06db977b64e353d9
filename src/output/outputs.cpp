#include "output/outputs.h"

#include <unistd.h>

#include "gpucode/demangle.h"
#include "model/event_codec.h"
#include "output/json_sink.h"
#include "output/queued_sink.h"
#include "output/terminal.h"
#include "platform/host_name.h"

namespace cuwarden {
namespace {

constexpr std::chrono::seconds kStallLimit(5);

// A command line is for the alert store, and would only weigh on the queues.
void drop_evidence(Process& process) {
  process.command = std::vector<std::string>();
  process.parents = std::vector<Ancestor>();
}

void say(Sink& terminal, std::string message) {
  (void)terminal.write({.time = now(), .body = Notice{.reason = std::move(message)}});
}

bool is_standard_error(const std::string& path) {
  struct stat named {};
  struct stat stream {};
  return stat(path.c_str(), &named) == 0 && fstat(STDERR_FILENO, &stream) == 0 &&
         named.st_dev == stream.st_dev && named.st_ino == stream.st_ino;
}

}  // namespace

Outputs::Outputs() {
  const auto run_id = random_hex(16);
  last_ = {host_name(), run_id ? *run_id : time_text(now())};
}

void Outputs::add(std::shared_ptr<Sink> sink) {
  const std::lock_guard lock(mutex_);
  sinks_.push_back(std::move(sink));
}

Status Outputs::add_for_command(const std::optional<std::string>& events_path, Writing writing) {
  terminal_ = std::make_shared<TerminalSink>(demangle);
  if (writing == Writing::kQueued)
    terminal_ = TRY(QueuedSink::start(terminal_, [](const Error&) {}));
  if (events_path) {
    std::shared_ptr<Sink> json = TRY(JsonSink::open(*events_path, encode_event));
    const auto complain = [terminal = terminal_](const Error& fault) {
      say(*terminal, fault.message);
    };
    if (writing == Writing::kQueued) json = TRY(QueuedSink::start(json, complain));
    add(json);
    does_terminal_take_events_ =
        is_standard_error(*events_path == "-" ? "/dev/stdout" : *events_path);
  }
  add(terminal_);
  return Ok{};
}

void Outputs::tell(std::string message) {
  say(*terminal_, std::move(message));
}

void Outputs::flush_terminal() {
  terminal_->flush(does_terminal_take_events_ ? kStallLimit : std::chrono::years(1));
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
  for (const auto& sink : sinks)
    is_whole = (sink == terminal_ || sink->flush(kStallLimit)) && is_whole;
  return is_whole;
}

Tally Outputs::tally() {
  const std::lock_guard lock(mutex_);
  return tally_;
}

}  // namespace cuwarden
