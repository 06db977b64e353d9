#include "explain/explainer.h"

#include <deque>

#include "alerts/store_limits.h"
#include "explain/holders.h"
#include "explain/images.h"
#include "explain/steps.h"
#include "gpucode/mining/traits.h"
#include "gpucode/module_reader.h"
#include "gpucode/triton_marks.h"

namespace cuwarden {
namespace {

constexpr uint64_t kMaxShownProcesses = 4;

void add_once(std::vector<std::string>& items, std::string item) {
  if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(std::move(item));
}

// One of each cause comes before a second of any, so that an upgrade cannot hide a patch.
std::vector<Explanation> most_telling(std::vector<Explanation> all, size_t limit) {
  std::map<Cause, size_t> places;
  std::vector<std::tuple<bool, size_t, Cause, size_t>> ranks;
  ranks.reserve(all.size());
  for (size_t i = 0; i < all.size(); ++i)
    ranks.emplace_back(all[i].cause == Cause::kKnown, places[all[i].cause]++, all[i].cause, i);
  std::sort(ranks.begin(), ranks.end());
  std::vector<Explanation> chosen;
  for (const auto& [is_known, place, cause, index] : ranks) {
    if (chosen.size() == limit || (is_known && !chosen.empty())) break;
    // A second module that another baseline has, or that is merely undeclared, would tell nothing
    // new.
    const bool is_like_first = !all[index].holders.empty() || cause == Cause::kUndeclared;
    if (place != 0 && is_like_first && limit != kAllModules) continue;
    chosen.push_back(std::move(all[index]));
  }
  return chosen;
}

std::vector<std::string> differing_images(const ModuleRecord& module, const ModuleRecord& nearest) {
  std::vector<std::string> names;
  for (const ImageIdentity& image : module.images) {
    if (std::none_of(nearest.images.begin(), nearest.images.end(),
                     [&](const ImageIdentity& old) { return vouches_for(old, image); })) {
      add_once(names, image.arch + " " + image.kind);
    }
  }
  return names;
}

}  // namespace

Result<Analysis> Explainer::triage(const Alert& alert) {
  std::vector<Subject> subjects;
  for (SeenModule& seen : TRY(store_.modules_of(alert.id, kMaxListedModules)))
    subjects.push_back({std::move(seen), alert.kind, alert.workload, alert.id, alert.is_low});
  Analysis analysis = TRY(triage(std::move(subjects)));
  analysis.alert = alert;
  analysis.processes = TRY(
      store_.processes_of(alert.id, alert.is_outage() ? kMaxListedProcesses : kMaxShownProcesses));
  if (analysis.causes.empty()) analysis.causes[cause_of_gap(alert.kind)] = 0;
  return analysis;
}

Result<Analysis> Explainer::triage(std::vector<Subject> subjects) {
  std::vector<Explanation> all;
  all.reserve(subjects.size());
  for (Subject& subject : subjects) all.push_back({std::move(subject)});
  if (all.empty()) return Analysis();
  baselines_.for_each(
      [&](const NamedBaseline& name, const BaselineFile& baseline, const BaselineSet& set) {
        for (Explanation& explanation : all) look_up(name, baseline, set, nullptr, explanation);
      });
  Analysis analysis;
  for (Explanation& explanation : all) {
    explanation.cause = cause_of(explanation);
    ++analysis.causes[explanation.cause];
  }
  analysis.explanations = most_telling(std::move(all), options_.modules);
  for (Explanation& explanation : analysis.explanations) {
    if (explanation.alert != 0)
      explanation.process = TRY(store_.process_of(explanation.alert, explanation.seen));
    const auto& digest = explanation.seen.module.digest;
    if (digest && (!explanation.is_low || options_.finds_rarity_when_low))
      explanation.rarity = TRY(store_.rarity_of(*digest));
  }
  return analysis;
}

Result<std::string> Explainer::bytes_of(const Explanation& explanation) {
  const ModuleFacts& module = explanation.seen.module;
  if (!module.digest) return fail("its bytes could not be read when it was loaded");
  auto kept = store_.evidence(*module.digest);
  if (kept || module.path.empty()) return kept;
  // Any file will do that has a module of this digest.
  const auto located = path_from_here(explanation, module.path);
  auto found = files_.find(located ? *located : module.path, *module.digest, module.size);
  if (!found || !*found) return kept;
  return std::move((*found)->bytes);
}

std::optional<ModuleRecord> Explainer::read(Explanation& explanation) {
  SeenModule& seen = explanation.seen;
  if (seen.module.digest) explanation.evidence = store_.evidence_path(*seen.module.digest);
  if (explanation.cause == Cause::kUnreadable) return std::nullopt;
  const auto bytes = bytes_of(explanation);
  const auto module = bytes ? ModuleReader().read(*bytes) : bytes.error();
  if (!module) {
    if (explanation.cause != Cause::kKnown && !explanation.is_low)
      explanation.notes.push_back("it was not looked into: " + module.error().message);
    return std::nullopt;
  }
  ModuleRecord record = record_of(*module);
  explanation.was_read = true;
  explanation.kernels = record.detail.names;
  for (const ImageIdentity& image : record.images)
    add_once(explanation.images, image.arch + " " + image.kind);
  explanation.toolchains = toolchains_of(*bytes);
  explanation.has_triton_marks = triton_marks(*bytes).has_value();
  // The store keeps only a few, and earlier releases never searched an undeclared module. Of a
  // modified one, only those count that the verdict found in what differs.
  if ((!seen.traits.empty() && !seen.nearest) || explanation.cause == Cause::kUndeclared) {
    if (auto traits = mining_traits(*bytes); traits && !traits->empty())
      seen.traits = std::move(*traits);
  }
  return record;
}

void Explainer::compare_with_nearest(const BaselineFile& baseline, std::span<Analysis> analyses,
                                     const Read& read) {
  const auto has_nearest_here = [&](const Explanation& explanation) {
    return explanation.nearest && explanation.seen.baseline == baseline.digest();
  };
  std::set<Digest> wanted;
  for (const auto& [explanation, record] : read) {
    if (has_nearest_here(*explanation)) wanted.insert(explanation->nearest->digest);
  }
  const auto details = baseline.details_of(wanted);
  for (const auto& [explanation, record] : read) {
    if (!has_nearest_here(*explanation)) continue;
    Nearest& nearest = *explanation->nearest;
    if (!details) {
      explanation->notes.push_back("the baseline's kernels cannot be read: " +
                                   details.error().message);
    } else if (const auto detail = details->find(nearest.digest); detail != details->end()) {
      const ModuleRecord* original = baseline.find(nearest.digest);
      nearest.difference = compare(*record, {nearest.digest, original, detail->second});
      nearest.differing_images = differing_images(*record, *original);
    }
  }
  for (Analysis& analysis : analyses) {
    for (Explanation& explanation : analysis.explanations) {
      if (!has_nearest_here(explanation)) continue;
      const ModuleRecord* original = baseline.find(explanation.nearest->digest);
      if (original == nullptr) continue;
      explanation.nearest->source = best_source(*original);
      look_at_files(explanation, *explanation.nearest, *original);
    }
  }
}

void Explainer::look_closely(std::span<Analysis> analyses) {
  std::deque<ModuleRecord> records;
  Read modules;
  for (Analysis& analysis : analyses) {
    for (Explanation& explanation : analysis.explanations) {
      const SeenModule& seen = explanation.seen;
      if (seen.nearest) {
        explanation.nearest = {.digest = *seen.nearest,
                               .source = {.path = seen.nearest_path},
                               .on_disk_detail = "the baseline is not at hand"};
      }
      if (auto record = read(explanation))
        modules.emplace_back(&explanation, &records.emplace_back(std::move(*record)));
    }
  }
  baselines_.for_each(
      [&](const NamedBaseline& name, const BaselineFile& baseline, const BaselineSet& set) {
        for (const auto& [explanation, record] : modules)
          look_up(name, baseline, set, record, *explanation);
        compare_with_nearest(baseline, analyses, modules);
      });
  for (Analysis& analysis : analyses) {
    for (Explanation& explanation : analysis.explanations) {
      if (--analysis.causes[explanation.cause] == 0) analysis.causes.erase(explanation.cause);
      explanation.cause = cause_of(explanation);
      ++analysis.causes[explanation.cause];
      if (explanation.kind.empty() && explanation.holders.empty() && explanation.revokers.empty())
        explanation.notes.emplace_back(
            "there is no baseline to check it against; name one with --baseline");
      const auto& faults = baselines_.faults();
      explanation.notes.insert(explanation.notes.end(), faults.begin(), faults.end());
    }
    std::stable_sort(analysis.explanations.begin(), analysis.explanations.end(),
                     [](const auto& left, const auto& right) { return left.cause < right.cause; });
    analysis.package = find_new_package(analysis);
    suggest_steps(analysis, store_.addressing());
  }
}

}  // namespace cuwarden
