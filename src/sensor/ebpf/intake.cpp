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
constexpr auto kEpochLength = 30s;
constexpr size_t kMaxEpochWeight = 8 << 20;

}  // namespace

Intake::Intake(Probes& probes, std::unique_ptr<Ring> ring, TenantFiles& files, CallerFiles& callers,
               LoadHandler& handler)
    : shared_(probes.shared()),
      ring_(std::move(ring)),
      files_(files),
      handler_(handler),
      assembler_({[this](Capture capture) { post(std::move(capture)); },
                  [this](const auto& copy) { ring_->pin(copy); },
                  [this](uint16_t account, uint64_t size) { refund(shared_, account, size); }}),
      delivery_(probes, files, callers, handler),
      reported_by_account_(CW_ACCOUNTS),
      next_turn_(Clock::now() + kEpochLength),
      reports_(kMaxReportThreads),
      lanes_(kMaxLaneThreads) {}

void Intake::step() {
  ring_->wait(kReportInterval);
  read_records();
  const Clock::time_point now = Clock::now();
  if (now >= next_report_) {
    report_losses();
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
  const Clock::time_point deadline = Clock::now() + limit;
  do {
    ring_->wait(1ms);
    read_records();
  } while (atomically(shared_.waiting) != 0 && Clock::now() < deadline);
  assembler_.give_up_on_stalled();
  assembler_.give_up_on_stalled();
  report_losses();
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
  if (capture.is_lost || capture.is_cancelled) {
    settle(capture.record, capture.is_lost);
    return refund(shared_, capture.record.account, capture.record.charge);
  }
  const uint64_t lane = capture.process->ref.cgroup_id;
  // Ids only grow.
  const bool is_new = capture.record.process > last_process_;
  if (is_new) last_process_ = capture.record.process;
  const std::shared_ptr<PathLoad> path = delivery_.prepare(capture);
  files_.note_queued_load(capture.process->root);
  lanes_.post(lane, [this, is_new, path, taken = std::move(capture)] {
    if (is_new) files_.hold_root_of(*taken.process);
    settle(taken.record, !delivery_.deliver(taken, path));
    files_.note_finished_load(taken.process->root);
  });
}

void Intake::settle(const cw_module_record& record, bool is_lost) {
  if (is_lost) {
    cw_account& account = account_at(shared_, record.account);
    atomically(account.last_loser) = record.process;
    atomically(account.lost) += 1;
    atomically(shared_.lost) += 1;
    // Its repeats would be lost too.
    if (record.repeats != 0 || record.is_left_in_file != 0) forget_copies();
  }
  --unsettled_;
}

void Intake::turn_over() {
  forget_copies();
  assembler_.turn_over();
}

void Intake::report_losses() {
  const uint64_t total = atomically(shared_.lost);
  if (std::exchange(reported_losses_, total) == total) return;
  for (size_t index = 0; index < CW_ACCOUNTS; ++index) {
    cw_account& account = shared_.accounts[index];
    const uint64_t lost = atomically(account.lost);
    const uint64_t count = lost - std::exchange(reported_by_account_[index], lost);
    if (count == 0) continue;
    reports_.post(index, [this, count, loser = assembler_.process(atomically(account.last_loser))] {
      Gap gap{.kind = GapKind::kLost,
              .reason = fmt::format(
                  "{} went unchecked: the agent had no room (see ring_buffer), no worker, or "
                  "no way left to get the bytes",
                  counted(count, "module")),
              .count = count};
      if (loser) gap.process = loser->process;
      handler_.on_gap(loser ? loser->ref : ProcessRef(), std::move(gap));
    });
  }
}

}  // namespace cuwarden
