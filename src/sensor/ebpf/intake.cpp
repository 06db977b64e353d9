#include "sensor/ebpf/intake.h"

#include "base/text.h"
#include "sensor/ebpf/backlog.h"

namespace cuwarden {
namespace {

using namespace std::chrono_literals;

// Most of them wait, for a worker or a pod. Hashing keeps one busy for each cgroup in a burst.
constexpr unsigned kMaxLaneThreads = 32;
constexpr unsigned kMaxReportThreads = 8;
constexpr size_t kRecordsBetweenFreeing = 256;
constexpr auto kReportInterval = 1000ms;
constexpr auto kMaxWaitForProcess = 5s;
constexpr auto kEpochLength = 30s;
// Kubernetes allows a pod 30 seconds to end.
constexpr auto kMaxFinishTime = 15s;
constexpr size_t kMaxEpochWeight = 8 << 20;

// In the order of cw_loss.
constexpr std::array<std::string_view, CW_LOSSES> kLossCauses = {
    "the cgroup's share of the ring buffer was full; raise ring_buffer, or find what floods it",
    "one module may be no larger than two thirds of the ring buffer; raise ring_buffer",
    "the caller's memory could not be read in time; look for a file system that hangs, or kill the "
    "process",
    "the ring buffer was crowded, and the module's file was changed or deleted before the agent "
    "could read it there; raise ring_buffer",
    "the agent had the digest but no copy, and the process had ended or freed the module when the "
    "bytes were needed; list the module in the baseline, or raise ring_buffer",
    "the agent could not start a worker, get memory or open a baseline; read its notices, and "
    "raise "
    "its limits on processes and memory",
};

}  // namespace

Intake::Intake(Probes& probes, std::unique_ptr<Ring> ring, TenantFiles& files, CallerFiles& callers,
               HostLibraries& libraries, LoadHandler& handler)
    : shared_(probes.shared()),
      ring_(std::move(ring)),
      files_(files),
      handler_(handler),
      assembler_({[this](Capture capture) { post(std::move(capture)); },
                  [this](const auto& copy) { ring_->pin(copy); },
                  [this](uint16_t account, uint64_t size) { refund(shared_, account, size); }}),
      delivery_(probes, files, callers, libraries, handler),
      reported_by_account_(CW_ACCOUNTS),
      next_turn_(Clock::now() + kEpochLength),
      reports_(kMaxReportThreads),
      lanes_(kMaxLaneThreads) {}

void Intake::step() {
  ring_->wait(kReportInterval);
  read_records();
  const Clock::time_point now = Clock::now();
  if (now >= next_report_) {
    count_losses();
    report_losses(now);
    next_report_ = now + kReportInterval / 4;
  }
  if (now >= next_turn_) {
    assembler_.give_up_on_stalled();
    turn_over();
    next_turn_ = now + kEpochLength;
  } else if (assembler_.weight() > kMaxEpochWeight && !ring_->has_more()) {
    turn_over();
  }
}

void Intake::finish(std::chrono::milliseconds limit) {
  const Clock::time_point latest = Clock::now() + kMaxFinishTime;
  Clock::time_point deadline;
  uint64_t left = UINT64_MAX;
  do {
    ring_->wait(1ms);
    read_records();
    const uint64_t earlier = std::exchange(left, atomically(shared_.waiting) + unsettled_);
    if (left != earlier) deadline = std::min(latest, Clock::now() + limit);
  } while (left != 0 && Clock::now() < deadline);
  assembler_.give_up_on_stalled();
  assembler_.give_up_on_stalled();
  count_losses();
  report_losses(Clock::time_point::max());
  reports_.wait_until_idle(limit);
  if (const uint64_t count = unsettled_; count != 0) {
    handler_.on_gap({}, {.kind = GapKind::kLost,
                         .reason = fmt::format("the agent stopped before it could check {}",
                                               counted(count, "module")),
                         .count = count});
  }
}

void Intake::read_records() {
  for (size_t count = 0; count < kRecordsBetweenFreeing; ++count) {
    const auto record = ring_->next();
    if (!record) break;
    assembler_.take(*record);
  }
  ring_->free_what_is_done();
}

void Intake::post(Capture capture) {
  ++unsettled_;
  if (capture.loss || capture.is_cancelled) {
    settle(capture.record, capture.loss);
    return refund(shared_, capture.record.account, capture.record.charge);
  }
  const uint64_t lane = capture.process->ref.cgroup_id;
  const bool is_new = met_processes_.find(capture.record.process) == nullptr;
  if (is_new) met_processes_.put(capture.record.process, true);
  files_.note_queued_load(capture.process->root);
  const std::shared_ptr<PathLoad> path = delivery_.prepare(capture, is_new);
  lanes_.post(lane, [this, path, taken = std::move(capture)] {
    settle(taken.record, delivery_.deliver(taken, path));
    files_.note_finished_load(taken.process->root);
  });
}

void Intake::settle(const cw_module_record& record, std::optional<cw_loss> loss) {
  if (loss) {
    cw_account& account = account_at(shared_, record.account);
    atomically(account.last_loser) = record.process;
    atomically(account.lost[*loss]) += 1;
    atomically(shared_.lost) += 1;
    // Its repeats would be lost too.
    if (record.repeats != 0 || record.is_left_in_file != 0) forget_copies();
  }
  --unsettled_;
}

void Intake::turn_over() {
  forget_copies();
  assembler_.turn_over();
  met_processes_.turn_over();
}

void Intake::count_losses() {
  const uint64_t total = atomically(shared_.lost);
  if (std::exchange(reported_losses_, total) == total) return;
  for (size_t index = 0; index < CW_ACCOUNTS; ++index) {
    cw_account& account = shared_.accounts[index];
    for (size_t cause = 0; cause < CW_LOSSES; ++cause) {
      const uint32_t lost = atomically(account.lost[cause]);
      const uint32_t count = lost - std::exchange(reported_by_account_[index].at(cause), lost);
      if (count == 0) continue;
      Gap gap{.kind = GapKind::kLost,
              .reason = fmt::format("{} went unchecked: {}", counted(count, "module"),
                                    kLossCauses.at(cause)),
              .count = count};
      unreported_.push_back({index, atomically(account.last_loser), std::move(gap),
                             Clock::now() + kMaxWaitForProcess});
    }
  }
}

void Intake::report_losses(Clock::time_point now) {
  for (Loss& loss : std::exchange(unreported_, {})) {
    const auto loser = assembler_.process(loss.process);
    if (!loser && loss.process != 0 && now < loss.report_by) {
      unreported_.push_back(std::move(loss));
      continue;
    }
    if (loser) loss.gap.process = loser->process;
    reports_.post(loss.account, [this, loser, gap = std::move(loss.gap)] {
      handler_.on_gap(loser ? loser->ref : ProcessRef(), gap);
    });
  }
}

}  // namespace cuwarden
