#include "explain/subjects.h"

#include <thread>

#include "alerts/finding.h"
#include "pipeline/file_check.h"
#include "pipeline/read_record.h"

namespace cuwarden {
namespace {

Result<std::vector<Subject>> subjects_in_store(const std::string& prefix, AlertSource& store) {
  std::vector<Subject> subjects;
  for (auto& [id, seen] : TRY(store.sightings(prefix))) {
    const Alert alert = TRY(store.alert(id));
    subjects.push_back({std::move(seen), alert.kind, alert.workload, id, alert.is_low});
  }
  return subjects;
}

// A baseline's record of a module stands in for its bytes.
Subject subject_of_listed(const Digest& digest, const ModuleFacts& module,
                          KnownBaselines& baselines) {
  const std::vector<SharedBaseline> in_use = baselines.in_use();
  for (const SharedBaseline& baseline : in_use) {
    const ModuleRecord* listed = baseline->find(digest);
    if (listed == nullptr) continue;
    const auto contents = [&](Traits) -> Contents {
      auto details = baseline->details_of({digest});
      if (listed->is_digest_only() || !details) return nullptr;
      ModuleRecord record = *listed;
      record.detail = std::move(details->at(digest));
      return share(std::move(record));
    };
    if (const auto verdict = Judge(in_use).judge({digest, {}, now(), contents}))
      return {seen_module(module, *verdict), std::string(name_of(verdict->kind)),
              verdict->workload};
  }
  return {{.module = module}};
}

}  // namespace

Result<std::vector<Subject>> subjects_of_digest(const std::string& prefix, AlertSource& store,
                                                KnownBaselines& baselines) {
  std::vector<Subject> subjects = TRY(subjects_in_store(prefix, store));
  std::map<Digest, ModuleFacts> matches;
  for (const Subject& subject : subjects) matches[subject.seen.module.digest.value_or(Digest{})];
  const auto add_matches = [&](const NamedBaseline&, const BaselineFile& baseline,
                               const BaselineSet&) {
    for (const Revocation& revocation : baseline.revocations()) {
      if (digest_text(revocation.module).starts_with(prefix))
        matches.try_emplace(revocation.module, ModuleFacts{revocation.module});
    }
    baseline.for_each_module([&](const Digest& digest, const ModuleRecord& record) {
      if (digest_text(digest).starts_with(prefix))
        matches[digest] = {digest, record.format, record.size};
    });
  };
  if (subjects.empty()) baselines.for_each(add_matches);
  if (matches.empty()) {
    return fail(
        "no alert in {} has the module {}, nor has any known baseline; {}, or give the file that "
        "holds it",
        store.place(), prefix,
        store.addressing().is_fleet ? "try `cuwarden fleet inventory --digest`"
                                    : "name its store with --state");
  }
  if (matches.size() > 1) {
    return fail("{} digests start with {}, such as {} and {}; give more digits", matches.size(),
                prefix, digest_text(matches.begin()->first), digest_text(matches.rbegin()->first));
  }
  if (subjects.empty())
    subjects.push_back(
        subject_of_listed(matches.begin()->first, matches.begin()->second, baselines));
  return subjects;
}

Result<std::vector<Subject>> subjects_of_file(const std::string& path, bool prefers_alerts,
                                              AlertSource& store, KnownBaselines& baselines) {
  const std::vector<SharedBaseline> in_use = baselines.in_use();
  // Against an empty baseline, a scan still reads each module and looks for traits.
  const Judge judge(in_use.empty() ? std::vector{TRY(as_file({{.workload = "none"}}))} : in_use);
  // This takes about as long as reading a large module.
  const std::jthread indexer([&judge] { judge.prepare_for_mismatch(); });
  const CheckedFiles checked = TRY(check_files({.paths = {path}}, judge));
  if (!checked.unread.empty())
    return fail("cannot read {}: {}", checked.unread.front().path, checked.unread.front().message);
  std::vector<Subject> subjects;
  for (const FileEvent& event : checked.events) {
    if (prefers_alerts && event.module.digest) {
      auto recorded = TRY(subjects_in_store(digest_text(*event.module.digest), store));
      if (!recorded.empty()) {
        subjects.push_back(std::move(recorded.front()));
        continue;
      }
    }
    Subject& subject = subjects.emplace_back(Subject{seen_module(event.module, event.verdict)});
    if (!in_use.empty() || event.verdict.kind == VerdictKind::kUnreadable)
      subject.kind = name_of(event.verdict.kind);
    if (!in_use.empty()) subject.workload = event.verdict.workload;
  }
  if (subjects.empty()) return fail("{}: it holds no GPU code", path);
  return subjects;
}

}  // namespace cuwarden
