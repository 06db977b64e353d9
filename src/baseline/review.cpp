#include "baseline/review.h"

#include <algorithm>

#include "baseline/diff.h"

namespace cuwarden {
namespace {

std::set<Source> approvals_of(const Digest& digest, const Baseline& baseline) {
  const auto module = baseline.modules.find(digest);
  if (module == baseline.modules.end()) return {};
  std::set<Source> approvals = module->second.sources;
  std::erase_if(approvals, [](const Source& source) { return source.how != kApproved; });
  return approvals;
}

std::optional<Source> approval_at(Time time, const Digest& digest, const Baseline& baseline) {
  for (const Source& approval : approvals_of(digest, baseline)) {
    if (approval.holds_at(time)) return approval;
  }
  return std::nullopt;
}

// What the earlier baseline has accepted. That leaves out what it revoked, and what passed its
// review on an approval that has run out.
class Precedents {
 public:
  Precedents(const Baseline& before, Time time) : before_(before), time_(time) {
    for (const Revocation& revocation : before.revocations) {
      revoked_.insert(revocation.module);
      revoked_.insert(revocation.code.begin(), revocation.code.end());
    }
    for (const auto& [digest, record] : before.modules) {
      const std::set<Digest> code = record.code_digests();
      const auto is_revoked = [&](const Digest& image) { return revoked_.contains(image); };
      if (is_withdrawn(digest) || std::any_of(code.begin(), code.end(), is_revoked)) continue;
      modules_.insert(digest);
      code_.insert(code.begin(), code.end());
      code_.merge(record.code2_digests());
      for (const Source& source : record.sources) {
        if (source.path.empty()) continue;
        for (const MiningTrait& trait : record.traits) traits_.insert(key_of(source, trait));
      }
    }
  }

  bool has_module(const Digest& digest) const { return modules_.contains(digest); }

  bool has_altered_file(const Digest& digest) const {
    return before_.header.has_altered_file(digest) && !is_withdrawn(digest);
  }

  // The same code is no news in any package, and needs no earlier search to tell.
  std::vector<MiningTrait> new_traits_of(const ModuleRecord& record) const {
    const auto has_code = [&](const ImageIdentity& image) {
      return code_.contains(image.code) || (image.code2 && code_.contains(*image.code2));
    };
    const auto is_new_code = [&](const ImageIdentity& image) {
      return image.holds_code && !has_code(image);
    };
    if (std::none_of(record.images.begin(), record.images.end(), is_new_code)) return {};
    std::vector<MiningTrait> traits = record.traits;
    std::erase_if(traits, [&](const MiningTrait& trait) {
      return std::any_of(record.sources.begin(), record.sources.end(), [&](const Source& source) {
        return traits_.contains(key_of(source, trait));
      });
    });
    return traits;
  }

 private:
  // Anyone can give a kernel a stock kernel's name, so a name counts only within its package. Nor
  // can a loose file stand for a package by taking its name.
  using TraitKey = std::tuple<bool, std::string, std::string, std::string>;
  static TraitKey key_of(const Source& source, const MiningTrait& trait) {
    return {source.package.empty(), group_of(source), trait.kernel, trait.sign};
  }

  bool is_withdrawn(const Digest& digest) const {
    return revoked_.contains(digest) ||
           (!approvals_of(digest, before_).empty() && !approval_at(time_, digest, before_));
  }

  const Baseline& before_;
  Time time_;
  std::set<Digest> revoked_;  // Of modules, and of code.
  std::set<Digest> modules_;
  std::set<Digest> code_;
  std::set<TraitKey> traits_;
};

// An approval by digest does not say where the module is.
const Source& place_of(const ModuleRecord& record) {
  const auto placed = std::find_if(record.sources.begin(), record.sources.end(),
                                   [](const Source& source) { return source.how == kScanned; });
  return placed != record.sources.end() ? *placed : *record.sources.rbegin();
}

}  // namespace

std::set<Digest> Review::unapproved() const {
  std::set<Digest> digests;
  for (const Concern& concern : concerns) {
    if (!concern.approval) digests.insert(concern.digest);
  }
  return digests;
}

Review review_changes(const Baseline& before, const Baseline& after, Time time) {
  const Precedents precedents(before, time);
  Review review;
  for (const auto& [digest, record] : after.modules) {
    if (precedents.has_module(digest)) continue;
    if (!record.was_searched && !before.modules.contains(digest) &&
        !after.header.has_altered_file(digest))
      ++review.unsearched;
    if (record.count_opaque_images() != 0) ++review.opaque[group_of(place_of(record))];
    if (record.traits.empty()) continue;
    std::vector<MiningTrait> traits = precedents.new_traits_of(record);
    if (traits.empty()) {
      ++review.same_traits;
    } else {
      review.concerns.push_back(
          {digest, place_of(record), std::move(traits), approval_at(time, digest, after)});
    }
  }
  review.has_unsearched_past =
      !review.concerns.empty() &&
      std::any_of(before.modules.begin(), before.modules.end(), [](const auto& module) {
        return !module.second.was_searched && !module.second.is_digest_only();
      });
  for (const auto& [digest, source] : after.header.altered_files) {
    if (!precedents.has_altered_file(digest))
      review.concerns.push_back({digest, source, {}, approval_at(time, digest, after)});
  }
  std::stable_partition(review.concerns.begin(), review.concerns.end(),
                        [](const Concern& concern) { return !concern.approval; });
  return review;
}

void copy_approvals_of_concerns(const Baseline& decided, Baseline& found) {
  std::set<Digest> digests;
  for (const auto& [digest, record] : found.modules) {
    if (!record.traits.empty()) digests.insert(digest);
  }
  for (const auto& [digest, source] : found.header.altered_files) digests.insert(digest);
  for (const Digest& digest : digests) {
    std::set<Source> approvals = approvals_of(digest, decided);
    if (!approvals.empty()) found.modules[digest].sources.merge(approvals);
  }
}

}  // namespace cuwarden
