#include <unistd.h>

#include <thread>

#include "alerts/finding.h"
#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/output.h"
#include "cli/scanning.h"
#include "explain/analysis_output.h"

namespace cuwarden {
namespace {

// A longer number is the start of a digest.
constexpr size_t kMaxAlertDigits = 7;

Result<std::vector<Subject>> subjects_in_store(const std::string& prefix, AlertReader& store) {
  std::vector<Subject> subjects;
  for (auto& [id, seen] : TRY(store.sightings(prefix))) {
    const Alert alert = TRY(store.alert(id));
    subjects.push_back({std::move(seen), alert.kind, alert.workload, id});
  }
  return subjects;
}

Result<std::vector<Subject>> subjects_of_digest(const std::string& prefix, AlertReader& store,
                                                KnownBaselines& baselines) {
  std::vector<Subject> subjects = TRY(subjects_in_store(prefix, store));
  std::map<Digest, ModuleFacts> matches;
  for (const Subject& subject : subjects) matches[subject.seen.module.digest.value_or(Digest{})];
  const auto add_matches = [&](const NamedBaseline&, const KnownBaselines::File& baseline) {
    for (const Revocation& revocation : baseline->revocations()) {
      if (digest_text(revocation.module).starts_with(prefix))
        matches.try_emplace(revocation.module, ModuleFacts{revocation.module});
    }
    baseline->for_each_module([&](const Digest& digest, const ModuleRecord& record) {
      if (digest_text(digest).starts_with(prefix))
        matches[digest] = {digest, record.format, record.size};
    });
  };
  if (subjects.empty()) baselines.for_each(add_matches);
  if (matches.empty()) {
    return fail(
        "no alert in {} has the module {}, nor has any known baseline; name its store with "
        "--state, or give the file that holds it",
        store.folder(), prefix);
  }
  if (matches.size() > 1) {
    return fail("{} digests start with {}, such as {} and {}; give more digits", matches.size(),
                prefix, digest_text(matches.begin()->first), digest_text(matches.rbegin()->first));
  }
  if (subjects.empty()) subjects.push_back({{.module = matches.begin()->second}});
  return subjects;
}

// Against this, a scan still reads each module and looks for traits.
Result<Judge::Baselines> empty_baseline() {
  const std::string bytes = TRY(encode_baseline({.header = {.workload = "none"}}));
  return Judge::Baselines{std::make_shared<const BaselineFile>(TRY(BaselineFile::parse(bytes)))};
}

Result<std::vector<Subject>> subjects_of_file(const ExplainOptions& options, AlertReader& store,
                                              KnownBaselines& baselines) {
  const Judge::Baselines in_use = baselines.in_use();
  const Judge judge(in_use.empty() ? TRY(empty_baseline()) : in_use);
  // This takes about as long as reading a large module.
  const std::jthread indexer([&judge] { judge.prepare_for_mismatch(); });
  const Time time = now();
  const Scanned scanned = TRY(scan_inputs({.paths = {options.target}}, &judge, time));
  if (!scanned.unread.empty())
    return fail("cannot read {}: {}", scanned.unread.front().path, scanned.unread.front().message);
  std::vector<Subject> subjects;
  for (const FileWithCode& file : scanned.files) {
    for (const ModuleSighting& module : file.modules) {
      // What was recorded of a load says more than the file can.
      if (options.baselines.empty() && module.digest) {
        auto recorded = TRY(subjects_in_store(digest_text(*module.digest), store));
        if (!recorded.empty()) {
          subjects.push_back(std::move(recorded.front()));
          continue;
        }
      }
      const Verdict verdict = verdict_for(module, scanned, judge, time);
      Subject& subject = subjects.emplace_back();
      subject.seen = seen_module(
          {module.digest, module.format, module.size, Origin::kPath, file.path}, verdict);
      if (!in_use.empty() || verdict.kind == VerdictKind::kUnreadable)
        subject.kind = name_of(verdict.kind);
      if (!in_use.empty()) subject.workload = verdict.workload;
    }
  }
  if (subjects.empty()) return fail("{}: it holds no GPU code", options.target);
  return subjects;
}

Result<Analysis> triage(const ExplainOptions& options, AlertReader& store,
                        KnownBaselines& baselines, Explainer& explainer) {
  const std::string& target = options.target;
  if (target.starts_with("alert:") ||
      (consists_of(target, "0123456789") && target.size() <= kMaxAlertDigits))
    return explainer.triage(TRY(store.alert(TRY(parse_alert_number(target)))));
  if (access(target.c_str(), F_OK) == 0)
    return explainer.triage(TRY(subjects_of_file(options, store, baselines)));
  if (const auto prefix = parse_digest_prefix(target))
    return explainer.triage(TRY(subjects_of_digest(*prefix, store, baselines)));
  return fail("\"{}\" is not a file, the number of an alert, or 4 or more digits of a digest",
              target);
}

}  // namespace

Result<int> explain(const ExplainOptions& options) {
  const bool is_file = access(options.target.c_str(), F_OK) == 0;
  AlertReader store = TRY((is_file ? open_alerts_if_readable : open_alerts)(options.state));
  KnownBaselines baselines = TRY(KnownBaselines::of(options.baselines, store));
  ExplainerOptions how = explainer_options(options.state);
  if (options.all) how.modules = kAllModules;
  for (const std::string& original : options.originals) TRY(open_regular_file(original));
  how.originals = options.originals;

  Explainer explainer(store, baselines, std::move(how));
  Analysis analysis = TRY(triage(options, store, baselines, explainer));
  explainer.look_closely({&analysis, 1});
  TRY(print(options.json ? analysis_json(analysis) : analysis_text(analysis)));
  return kExitClean;
}

}  // namespace cuwarden
