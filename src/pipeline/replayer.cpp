#include "pipeline/replayer.h"

#include "pipeline/read_record.h"

namespace cuwarden {

void Replayer::take_records(const BaselineFile& baseline, std::set<Digest>& wanted) {
  auto details = baseline.details_of(wanted);
  if (!details) return;
  for (auto& [digest, detail] : *details) {
    ModuleRecord record = *baseline.find(digest);
    if (record.is_digest_only()) continue;
    record.detail = std::move(detail);
    records_.emplace(digest, std::move(record));
    wanted.erase(digest);
  }
}

// An event names its caller's digest only if that was an approved generator. For any other, the
// file that is here now stands in.
Caller Replayer::caller_of(const LoadEvent& event) {
  return {event.caller, [this, &event]() -> std::optional<Digest> {
            if (event.verdict.generator) return event.verdict.generator;
            const auto file = open_regular_file(event.caller);
            return file ? callers_.of(file->get()) : std::nullopt;
          }};
}

bool Replayer::keeps_all_of(const Digest& baseline) {
  if (const auto known = kept_baselines_.find(baseline); known != kept_baselines_.end())
    return known->second;
  KnownBaselines::File old = earlier_.find(baseline);
  for (const auto& current : judge_.baselines()) {
    if (current->digest() == baseline) old = current;
  }
  bool keeps = old != nullptr;
  if (keeps) {
    old->for_each_module([&](const Digest& digest, const ModuleRecord& record) {
      keeps = keeps && (record.is_digest_only() || judge_.by_digest(digest, time_));
    });
  }
  return kept_baselines_[baseline] = keeps;
}

std::optional<Verdict> Replayer::by_contents(const LoadEvent& event, const Digest& digest) {
  const auto judge = [&](const Result<ModuleRecord>& contents) {
    return judge_.by_contents(digest, contents, time_, caller_of(event), event.module.origin);
  };
  if (const auto bytes = store_.evidence(digest)) return judge(read_record(*bytes));
  if (const auto record = records_.find(digest); record != records_.end())
    return judge(record->second);
  const auto found = files_.find(event.module.path, digest, event.module.size);
  if (found && *found) return judge(read_record((*found)->bytes));
  return std::nullopt;
}

bool Replayer::is_still_generated(const Verdict& recorded) const {
  return recorded.kind == VerdictKind::kGenerated && recorded.generator &&
         still_approves(*recorded.generator, recorded.generator_kind, judge_.baselines(), time_);
}

// What the recorded verdict still proves, if anything.
std::optional<Verdict> Replayer::without_contents(const LoadEvent& event, const Digest& digest) {
  const Verdict& recorded = event.verdict;
  Verdict verdict = judge_.by_contents(digest, Error{recorded.reason}, time_);
  if (verdict.kind == VerdictKind::kRevoked || recorded.kind == VerdictKind::kUnreadable)
    return verdict;
  const auto as = [&](VerdictKind kind, std::string reason) {
    verdict.kind = kind;
    verdict.reason = std::move(reason);
    return verdict;
  };
  for (const auto& baseline : judge_.baselines()) {
    const ModuleRecord* record = baseline->find(digest);
    if (record != nullptr && record->is_digest_only() && record->is_trusted_at(time_))
      return as(VerdictKind::kKnown, "its digest is in the baseline");
  }
  if (recorded.kind == VerdictKind::kEquivalent && keeps_all_of(recorded.baseline))
    return as(recorded.kind, "its code was in a baseline that is still trusted in full");
  if (is_still_generated(recorded)) {
    verdict.generator = recorded.generator;
    verdict.generator_kind = recorded.generator_kind;
    return as(recorded.kind, "its generator is still approved");
  }
  return std::nullopt;
}

// A log has neither the stack nor the libraries that some kinds of generator are told by.
bool Replayer::lacks_evidence(const LoadEvent& event, const Verdict& replayed) const {
  return !event.verdict.generator_kind.empty() && is_still_generated(event.verdict) &&
         is_finding(replayed.kind) && replayed.kind != VerdictKind::kRevoked;
}

size_t Replayer::judge_again(std::vector<LoadEvent>& events) {
  std::set<Digest> wanted;
  for (const LoadEvent& event : events) {
    const auto& digest = event.module.digest;
    if (digest && !judge_.by_digest(*digest, time_)) wanted.insert(*digest);
  }
  for (const auto& baseline : judge_.baselines()) take_records(*baseline, wanted);
  if (!wanted.empty()) {
    earlier_.for_each([&](const NamedBaseline&, const KnownBaselines::File& baseline) {
      take_records(*baseline, wanted);
    });
  }

  size_t unsure = 0;
  for (LoadEvent& event : events) {
    const auto& digest = event.module.digest;
    if (!digest) {
      event.verdict = judge_.by_contents(std::nullopt, Error{event.verdict.reason}, time_);
    } else if (auto known = judge_.by_digest(*digest, time_)) {
      event.verdict = std::move(known->verdict);
    } else if (auto exact = by_contents(event, *digest); exact && !lacks_evidence(event, *exact)) {
      event.verdict = std::move(*exact);
    } else if (auto carried = without_contents(event, *digest)) {
      event.verdict = std::move(*carried);
    } else {
      ++unsure;
      event.verdict = {
          .kind = VerdictKind::kUnknown,
          .reason = "its digest is not in the baseline, and its code is not at hand to compare",
          .workload = judge_.workload(),
          .baseline = judge_.baselines().front()->digest()};
    }
  }
  return unsure;
}

}  // namespace cuwarden
