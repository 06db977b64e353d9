#include "explain/holders.h"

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

void look_up(const NamedBaseline& name, const BaselineFile& baseline, const BaselineSet& set,
             const ModuleRecord* contents, Explanation& explanation) {
  if (is_own(name, explanation)) explanation.baseline = name;
  const auto& digest = explanation.seen.module.digest;
  if (!digest || is_outdated(name, explanation)) return;
  if (contents != nullptr && !set.has_revoked_code() && !needs_code_look_up(name, explanation))
    return;
  const Listing listing = set.look_up(*digest, contents, now(), &baseline);
  if (listing.kind == Listing::Kind::kRevoked && listing.baseline == &baseline) {
    const std::string words = fmt::format("in {}, by {}: {}", name.path, listing.revocation->by,
                                          listing.revocation->reason);
    if (std::ranges::count(explanation.revokers, words) == 0) explanation.revokers.push_back(words);
  } else if ((listing.kind == Listing::Kind::kTrusted || listing.kind == Listing::Kind::kExpired) &&
             (contents == nullptr || listing.is_by_code)) {
    note_holder({name, best_source(*listing.record), listing.is_by_code},
                listing.kind == Listing::Kind::kTrusted, explanation);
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
