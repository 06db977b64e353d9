#include "output/queued_sink.h"

#include "base/text.h"
#include "base/thread.h"
#include "model/severity.h"

namespace cuwarden {
namespace {

// In bytes, roughly. Clean loads get less, so that they cannot crowd out findings.
constexpr size_t kRoomForClean = 32 << 20;
constexpr size_t kRoomForAll = 48 << 20;
constexpr size_t kEventWeight = sizeof(Event) + 512;
constexpr std::chrono::seconds kRetryPause(1);

size_t weight_of(const std::vector<std::string>& names) {
  size_t weight = 0;
  for (const std::string& name : names) weight += sizeof(std::string) + name.size();
  return weight;
}

size_t weight_of(const std::vector<MiningTrait>& traits) {
  size_t weight = 0;
  for (const MiningTrait& trait : traits) weight += sizeof trait + trait.kernel.size();
  return weight;
}

size_t weight_of(const Event& event) {
  if (const auto* gap = std::get_if<Gap>(&event.body); gap != nullptr && gap->examination)
    return kEventWeight + weight_of(gap->examination->kernels) +
           weight_of(gap->examination->traits);
  const auto* load = std::get_if<LoadEvent>(&event.body);
  if (load == nullptr) return kEventWeight;
  const Verdict& verdict = load->verdict;
  return kEventWeight + load->module.path.size() + weight_of(verdict.kernels) +
         weight_of(verdict.changes.changed) + weight_of(verdict.changes.added) +
         weight_of(verdict.changes.removed) + weight_of(verdict.traits);
}

// A job with no baseline can make as many `undeclared` events as another makes clean ones.
bool is_plentiful(const Event& event) {
  const auto* load = std::get_if<LoadEvent>(&event.body);
  const auto* gap = std::get_if<Gap>(&event.body);
  return (load != nullptr && !is_finding(load->verdict.kind)) ||
         (gap != nullptr && gap->module && gap->action == Action::kAllowed &&
          severity_of(*gap) != Severity::kCritical);
}

uint64_t modules_in(const Event& event) {
  const auto* gap = std::get_if<Gap>(&event.body);
  return gap != nullptr && gap->kind == GapKind::kLost ? gap->count : 1;
}

}  // namespace

Result<std::shared_ptr<QueuedSink>> QueuedSink::start(std::shared_ptr<Sink> sink,
                                                      FaultHandler on_fault) {
  auto queued = std::make_shared<QueuedSink>(std::move(sink), std::move(on_fault));
  try {
    thread_without_signals([queued] { queued->work(); }).detach();
  } catch (const std::system_error& error) {
    return fail("cannot start a thread: {}", error.what());
  }
  return queued;
}

Status QueuedSink::write(const Event& event) {
  const std::lock_guard lock(mutex_);
  if (weight_ >= (is_plentiful(event) ? kRoomForClean : kRoomForAll)) {
    unreported_loss_ += modules_in(event);
    last_dropped_ = {event.host, event.run_id};
    ++dropped_;
    return Ok{};
  }
  weight_ += weight_of(queue_.emplace_back(event));
  ++queued_;
  has_work_.notify_one();
  return Ok{};
}

bool QueuedSink::flush(std::chrono::seconds patience) {
  std::unique_lock lock(mutex_);
  const auto wait_until = [&](const auto& is_done) {
    while (!is_done()) {
      const auto has_moved = [this, seen = attempts_] { return attempts_ != seen; };
      if (!progressed_.wait_for(lock, patience, has_moved)) return false;
    }
    return true;
  };
  if (!wait_until([this, goal = queued_] { return queued_attempts_ >= goal; })) return false;
  // The report of a loss gets one more chance.
  const uint64_t goal = attempts_ + (is_writing_ ? 1 : 0) + (unreported_loss_ != 0 ? 1 : 0);
  if (dropped_ != 0)
    wait_until([&] { return attempts_ >= goal || (!is_writing_ && unreported_loss_ == 0); });
  return dropped_ == 0;
}

void QueuedSink::work() {
  auto next_loss_report = std::chrono::steady_clock::now();
  for (std::unique_lock lock(mutex_);;) {
    has_work_.wait(lock, [this] { return !queue_.empty() || unreported_loss_ != 0; });
    has_work_.wait_until(lock, next_loss_report, [this] { return !queue_.empty(); });
    const auto time = std::chrono::steady_clock::now();
    const bool reports_loss = unreported_loss_ != 0 && time >= next_loss_report;
    Event event = reports_loss ? loss_report() : std::move(queue_.front());
    if (reports_loss) {
      next_loss_report = time + kRetryPause;
    } else {
      queue_.pop_front();
      weight_ -= weight_of(event);
    }
    // Numbered here, so that a missing number is always a line that the sink failed to take.
    event.seq = attempts_ + 1;
    is_writing_ = true;
    lock.unlock();
    const Status written = sink_->write(event);
    if (!written && !is_failing_) on_fault_(written.error());
    lock.lock();
    is_writing_ = false;
    is_failing_ = !written;
    ++attempts_;
    queued_attempts_ += reports_loss ? 0 : 1;
    if (!written) {
      unreported_loss_ += modules_in(event);
      last_dropped_ = {event.host, event.run_id};
      dropped_ += reports_loss ? 0 : 1;
    }
    progressed_.notify_all();
  }
}

Event QueuedSink::loss_report() {
  const uint64_t count = std::exchange(unreported_loss_, 0);
  return {last_dropped_.host, last_dropped_.run_id, 0, now(),
          Gap{.kind = GapKind::kLost,
              .reason = fmt::format("{} could not be written here in time; the alerts and the "
                                    "metrics still have their findings",
                                    counted(count, "event")),
              .count = count}};
}

}  // namespace cuwarden
