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
    records_.emplace(digest, share(std::move(record)));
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
  SharedBaseline old = earlier_.find(baseline);
  for (const auto& current : judge_.baselines().files()) {
    if (current->digest() == baseline) old = current;
  }
  bool keeps = old != nullptr;
  if (keeps) {
    old->for_each_module([&](const Digest& digest, const ModuleRecord& record) {
      keeps = keeps && (record.is_digest_only() || judge_.knows(digest, time_));
    });
  }
  return kept_baselines_[baseline] = keeps;
}

Contents Replayer::contents_of(const LoadEvent& event) {
  const Digest digest = event.module.digest.value_or(Digest{});
  if (const auto bytes = store_.evidence(digest)) return share(read_record(*bytes, Traits::kFind));
  if (const auto record = records_.find(digest); record != records_.end()) return record->second;
  const auto found = files_.find(event.module.path, digest, event.module.size);
  if (found && *found) return share(read_record((*found)->bytes, Traits::kFind));
  const bool was_unreadable = event.verdict.kind == VerdictKind::kUnreadable;
  return was_unreadable ? share(Error{event.verdict.reason}) : nullptr;
}

bool Replayer::is_still_generated(const Verdict& recorded) const {
  return recorded.kind == VerdictKind::kGenerated && recorded.generator &&
         still_approves(*recorded.generator, recorded.generator_kind, judge_.baselines(), time_);
}

// What the recorded verdict still proves, if anything.
std::optional<Verdict> Replayer::without_contents(const LoadEvent& event) {
  const Verdict& recorded = event.verdict;
  const BaselineSet& baselines = judge_.baselines();
  const Listing listing = baselines.look_up(event.module.digest.value_or(Digest{}), nullptr, time_);
  // An approval by digest does not outweigh a revocation of the module's code.
  const bool may_be_revoked =
      recorded.kind == VerdictKind::kRevoked && baselines.has_revoked_code();
  if (listing.kind == Listing::Kind::kTrusted && !may_be_revoked)
    return judge_.verdict_of(VerdictKind::kKnown, "its digest is in the baseline");
  if (recorded.is_host_driver) return judge_.host_driver_verdict();
  if (recorded.kind == VerdictKind::kEquivalent && keeps_all_of(recorded.baseline))
    return judge_.verdict_of(recorded.kind,
                             "its code was in a baseline that is still trusted in full");
  if (!is_still_generated(recorded)) return std::nullopt;
  Verdict verdict = judge_.verdict_of(recorded.kind, "its generator is still approved");
  verdict.generator = recorded.generator;
  verdict.generator_kind = recorded.generator_kind;
  return verdict;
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
    if (digest && !judge_.knows(*digest, time_)) wanted.insert(*digest);
  }
  for (const auto& baseline : judge_.baselines().files()) take_records(*baseline, wanted);
  if (!wanted.empty()) {
    earlier_.for_each([&](const NamedBaseline&, const BaselineFile& baseline, const BaselineSet&) {
      take_records(baseline, wanted);
    });
  }

  size_t unsure = 0;
  for (LoadEvent& event : events) {
    Contents contents;
    const auto read_once = [&](Traits) {
      return contents ? contents : contents = contents_of(event);
    };
    const Caller caller = caller_of(event);
    auto verdict =
        judge_.judge({event.module.digest, event.verdict.reason, time_, read_once,
                      event.module.origin, &caller, [&] { return event.verdict.is_host_driver; }});
    if (!verdict || lacks_evidence(event, *verdict)) verdict = without_contents(event);
    unsure += verdict ? 0 : 1;
    event.verdict = verdict.value_or(judge_.verdict_of(
        VerdictKind::kUnknown,
        "its digest is not in the baseline, and its code is not at hand to compare"));
  }
  return unsure;
}

}  // namespace cuwarden
