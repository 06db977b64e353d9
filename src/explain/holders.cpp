#include "explain/holders.h"

#include <unordered_map>

namespace cuwarden {
namespace {

bool is_own(const NamedBaseline& name, const Explanation& explanation) {
  return explanation.seen.baseline == name.digest;
}

// What a later edition has withdrawn must not pass for an update, nor be merged back.
bool is_outdated(const NamedBaseline& name, const Explanation& explanation) {
  return name.is_superseded && !is_own(name, explanation);
}

bool is_finding(const Explanation& explanation) {
  return explanation.kind != name_of(VerdictKind::kKnown) &&
         explanation.kind != name_of(VerdictKind::kEquivalent) && !explanation.kind.empty();
}

bool note_revocation(const NamedBaseline& name, const BaselineFile& baseline,
                     const ModuleRecord& record, Explanation& explanation) {
  for (const Revocation& revocation : baseline.revocations()) {
    if (!revocation.covers(explanation.seen.module.digest.value_or(Digest{}), record)) continue;
    const std::string words =
        fmt::format("in {}, by {}: {}", name.path, revocation.by, revocation.reason);
    auto& revokers = explanation.revokers;
    if (std::find(revokers.begin(), revokers.end(), words) == revokers.end())
      revokers.push_back(words);
    return true;
  }
  return false;
}

void note_holder(Holder holder, bool is_trusted, Explanation& explanation) {
  if (is_own(holder.baseline, explanation) && is_finding(explanation)) {
    explanation.has_run_out = explanation.has_run_out || !is_trusted;
  } else if (is_trusted) {
    // Those of its own workload come first.
    auto& holders = explanation.holders;
    const auto others = std::find_if(holders.begin(), holders.end(), [&](const Holder& other) {
      return other.baseline.workload != explanation.workload;
    });
    const bool is_same_workload = holder.baseline.workload == explanation.workload;
    holders.insert(is_same_workload ? others : holders.end(), std::move(holder));
  }
}

// Opening every record of a large baseline takes a while, so it is spared where it cannot tell
// more.
bool needs_code_look_up(const NamedBaseline& name, const Explanation& explanation) {
  if (is_own(name, explanation) && explanation.kind == name_of(VerdictKind::kModified))
    return false;
  return std::none_of(explanation.holders.begin(), explanation.holders.end(),
                      [&](const Holder& holder) { return holder.baseline.digest == name.digest; });
}

}  // namespace

Source best_source(const ModuleRecord& record) {
  const auto worth = [](const Source& source) {
    return std::pair(!source.package.empty(), !source.path.empty());
  };
  const auto best = std::max_element(
      record.sources.begin(), record.sources.end(),
      [&](const Source& left, const Source& right) { return worth(left) < worth(right); });
  return best == record.sources.end() ? Source() : *best;
}

void look_up_digest(const NamedBaseline& name, const BaselineFile& baseline,
                    Explanation& explanation) {
  if (is_own(name, explanation)) explanation.baseline = name;
  const auto& digest = explanation.seen.module.digest;
  if (!digest || is_outdated(name, explanation)) return;
  const ModuleRecord* record = baseline.find(*digest);
  if (note_revocation(name, baseline, record != nullptr ? *record : ModuleRecord(), explanation) ||
      record == nullptr) {
    return;
  }
  note_holder({name, best_source(*record)}, record->is_trusted_at(now()), explanation);
}

void look_up_code(const NamedBaseline& name, const BaselineFile& baseline,
                  const std::vector<std::pair<Explanation*, const ModuleRecord*>>& modules) {
  using Candidate = std::pair<const ModuleRecord*, const ImageIdentity*>;
  std::unordered_map<Digest, std::vector<Candidate>, DigestHash> by_code;
  std::vector<std::pair<Explanation*, const ModuleRecord*>> wanted;
  for (const auto& [explanation, record] : modules) {
    if (is_outdated(name, *explanation) || note_revocation(name, baseline, *record, *explanation) ||
        record->images.empty() || !needs_code_look_up(name, *explanation)) {
      continue;
    }
    wanted.emplace_back(explanation, record);
    for (const ImageIdentity& image : record->images) {
      for (const Digest& code : image.code_digests()) by_code[code];
    }
  }
  if (wanted.empty()) return;
  baseline.for_each_module([&](const Digest&, const ModuleRecord& record) {
    for (const ImageIdentity& image : record.images) {
      for (const Digest& code : image.code_digests()) {
        const auto found = by_code.find(code);
        if (found != by_code.end()) found->second.emplace_back(&record, &image);
      }
    }
  });
  const Time time = now();
  for (const auto& [explanation, record] : wanted) {
    const ModuleRecord* holder = nullptr;
    size_t listed = 0;
    size_t trusted = 0;
    for (const ImageIdentity& image : record->images) {
      const ModuleRecord* match = nullptr;
      for (const Digest& code : image.code_digests()) {
        for (const auto& [candidate, its_image] : by_code[code]) {
          if (vouches_for(*its_image, image) && (match == nullptr || !match->is_trusted_at(time)))
            match = candidate;
        }
      }
      if (match == nullptr) break;
      ++listed;
      trusted += match->is_trusted_at(time) ? 1 : 0;
      if (holder == nullptr || image.holds_code) holder = match;
    }
    if (holder != nullptr && listed == record->images.size())
      note_holder({name, best_source(*holder), true}, trusted == listed, *explanation);
  }
}

Cause cause_of(const Explanation& explanation) {
  const auto is = [&](auto kind) { return explanation.kind == name_of(kind); };
  if (is(VerdictKind::kKnown) || is(VerdictKind::kEquivalent)) return Cause::kKnown;
  if (is(VerdictKind::kRevoked) || !explanation.revokers.empty()) return Cause::kRevoked;
  if (is(VerdictKind::kUnreadable)) return Cause::kUnreadable;
  // Traits never speak against code that somebody has put in a baseline.
  if (!explanation.holders.empty()) {
    if (!is_finding(explanation)) return Cause::kKnown;
    const bool is_same = explanation.holders.front().baseline.workload == explanation.workload;
    return is_same ? Cause::kUpdate : Cause::kWrongDeclaration;
  }
  if (!explanation.seen.traits.empty()) return Cause::kMiningTraits;
  if (explanation.has_run_out) return Cause::kExpiredApproval;
  if (is(VerdictKind::kModified)) return Cause::kTamperingOrRebuild;
  return is(GapKind::kUndeclared) ? Cause::kUndeclared : Cause::kNewCode;
}

Cause cause_of_gap(std::string_view kind) {
  if (kind == name_of(GapKind::kLost)) return Cause::kLost;
  return kind == name_of(GapKind::kUndeclared) ? Cause::kUndeclared : Cause::kUncovered;
}

}  // namespace cuwarden
