#include "output/publisher.h"

#include <sys/utsname.h>

#include <numeric>

#include "base/text.h"
#include "gpucode/demangle.h"
#include "output/json_sink.h"
#include "output/terminal.h"

namespace cuwarden {

uint64_t Tally::modules() const {
  return std::accumulate(verdicts.begin(), verdicts.end(), uint64_t{0});
}

uint64_t Tally::findings() const {
  uint64_t count = undeclared + uncovered + lost;
  for (size_t kind = 0; kind < verdicts.size(); ++kind) {
    if (is_finding(static_cast<VerdictKind>(kind))) count += verdicts.at(kind);
  }
  return count;
}

std::string Tally::describe() const {
  std::vector<std::string> parts;
  const auto add = [&](uint64_t count, std::string_view name) {
    if (count != 0) parts.push_back(fmt::format("{} {}", count, name));
  };
  for (size_t kind = 0; kind < verdicts.size(); ++kind)
    add(verdicts.at(kind), kVerdictNames.at(kind));
  add(undeclared, name_of(GapKind::kUndeclared));
  add(uncovered, name_of(GapKind::kUncovered));
  add(lost, name_of(GapKind::kLost));
  return fmt::format("{} checked: {}; {}{}", counted(modules(), "module"), join(parts, ", "),
                     findings() == 0 ? "no findings" : counted(findings(), "finding"),
                     denied == 0 ? "" : fmt::format(", {} denied", denied));
}

Publisher::Publisher(std::string run_id, std::vector<std::unique_ptr<Sink>> sinks, Faults faults)
    : run_id_(std::move(run_id)), faults_(faults), sinks_(std::move(sinks)) {
  utsname names{};
  uname(&names);
  host_ = names.nodename;
}

std::optional<Error> Publisher::publish(decltype(Event::body) body) {
  const std::lock_guard lock(mutex_);
  const Event event{host_, run_id_, ++seq_, now(), std::move(body)};
  std::visit([this](const auto& content) { this->count(content); }, event.body);
  std::optional<Error> fault;
  for (const auto& sink : sinks_) {
    const Status written = sink->write(event);
    if (!written && !fault) fault = written.error();
  }
  if (fault && std::exchange(intact_, false) && faults_ == Faults::kTell) tell(fault->message);
  return fault;
}

void Publisher::count(const LoadEvent& load) {
  ++tally_.verdicts.at(static_cast<size_t>(load.verdict.kind));
  if (load.action == Action::kDenied) ++tally_.denied;
}

void Publisher::count(const FileEvent& file) {
  ++tally_.verdicts.at(static_cast<size_t>(file.verdict.kind));
}

void Publisher::count(const Gap& gap) {
  if (gap.kind == GapKind::kLost) {
    tally_.lost += gap.count;
  } else {
    ++(gap.kind == GapKind::kUndeclared ? tally_.undeclared : tally_.uncovered);
  }
}

void Publisher::wait_for_output() {
  const std::lock_guard lock(mutex_);
}

Tally Publisher::tally() {
  const std::lock_guard lock(mutex_);
  return tally_;
}

bool Publisher::is_intact() {
  const std::lock_guard lock(mutex_);
  return intact_;
}

Result<std::unique_ptr<Publisher>> make_publisher(const std::optional<std::string>& events_path) {
  std::vector<std::unique_ptr<Sink>> sinks;
  if (events_path) sinks.push_back(TRY(JsonSink::open(*events_path)));
  sinks.push_back(std::make_unique<TerminalSink>(demangle));
  return std::make_unique<Publisher>(TRY(random_hex(16)), std::move(sinks));
}

}  // namespace cuwarden
