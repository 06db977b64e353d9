#include "alerts/finding.h"

#include "alerts/facts.h"
#include "alerts/store_limits.h"
#include "base/text.h"
#include "model/fingerprint.h"
#include "model/owner.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxKeptNames = 4;
constexpr size_t kMaxNameSize = 400;
constexpr size_t kMaxReasonSize = 1000;

std::string key_of_process(const Process& process, std::string_view host) {
  if (process.pod && process.is_whole_pod()) return key_of({host, process.pod->uid});
  return key_of({host, bytes_of(process.pid), bytes_of(process.start_time.value_or(Time()))});
}

// All the jobs of one outage share one alert, whoever owns them.
Finding finding_of_outage(const Gap& gap, const Outage& outage, std::string_view host) {
  const std::string key = key_of({"outage", host, bytes_of(outage.start)});
  return {.kind = name_of(gap.kind),
          .reason = gap.reason,
          .process = gap.process ? &*gap.process : nullptr,
          .fingerprint = fingerprint_of(gap),
          .source_key = key,
          .fault_key = key,
          .family_key = key_of({"outage", host}),
          .process_key = gap.process ? key_of_process(*gap.process, host) : ""};
}

Finding with_keys(Finding finding, std::string_view host) {
  const Process nobody;
  const Process& process = finding.process != nullptr ? *finding.process : nobody;
  finding.owner = owner_of(process).text();
  finding.owner_in_old_alerts =
      owner_of({.uid = process.uid, .container = process.container, .pod = process.pod}).text();
  const std::string sort = key_of({finding.workload, finding.kind, finding.owner,
                                   bytes_of(finding.has_mining_traits), bytes_of(finding.is_low)});
  // Nobody needs to tell one low finding of an owner from another.
  finding.family_key = key_of({sort, finding.is_low ? "" : process.exe});
  if (finding.process != nullptr) finding.process_key = key_of_process(process, host);
  const bool has_digest = finding.module != nullptr && finding.module->digest;
  const bool is_library =
      has_digest && !finding.is_low && comes_from_library(*finding.module, process);
  if (!is_library && (finding.verdict == nullptr || !has_digest)) {
    const bool is_lost = finding.kind == name_of(GapKind::kLost);
    const bool by_path = finding.verdict != nullptr || finding.module == nullptr;
    finding.fault_key = key_of({finding.family_key, is_lost ? "" : without_numbers(finding.reason),
                                by_path ? finding.path : ""});
  }
  finding.source_key = is_library                   ? key_of({sort, "library", finding.path})
                       : finding.verdict == nullptr ? finding.fault_key
                                                    : key_of({sort, finding.process_key});
  return finding;
}

void add_contents(SeenModule& seen, const std::vector<std::string>& kernels,
                  const std::vector<MiningTrait>& traits) {
  for (size_t i = 0; i < std::min(kernels.size(), kMaxKeptNames); ++i)
    seen.kernels.push_back(shorten(kernels[i], kMaxNameSize));
  for (size_t i = 0; i < std::min(traits.size(), kMaxKeptNames); ++i)
    seen.traits.push_back({shorten(traits[i].kernel, kMaxNameSize), traits[i].sign});
}

SeenModule module_of(const Finding& finding) {
  SeenModule seen = finding.verdict != nullptr ? seen_module(*finding.module, *finding.verdict)
                                               : SeenModule{.module = *finding.module};
  if (const Examination* found = finding.examination) {
    add_contents(seen, found->kernels, found->traits);
    seen.holder = found->holder;
    seen.is_from_stock_generator = found->is_from_stock_generator;
    seen.not_examined = shorten(found->fault, kMaxReasonSize);
  }
  seen.time = now();
  seen.api = finding.api;
  seen.caller = finding.caller;
  seen.reason = shorten(finding.reason, kMaxReasonSize);
  seen.process_key = finding.process_key;
  return seen;
}

}  // namespace

SeenModule seen_module(const ModuleFacts& module, const Verdict& verdict) {
  SeenModule seen{.module = module,
                  .reason = verdict.reason,
                  .nearest = verdict.nearest,
                  .nearest_path = verdict.nearest_path,
                  .holder = verdict.holder};
  if (verdict.baseline != Digest{}) seen.baseline = verdict.baseline;
  add_contents(seen, verdict.changes.changed.empty() ? verdict.kernels : verdict.changes.changed,
               verdict.traits);
  return seen;
}

Finding finding_of(const LoadEvent& load, std::optional<Bytes> bytes, std::string_view host) {
  return with_keys({.workload = load.verdict.workload,
                    .kind = name_of(load.verdict.kind),
                    .has_mining_traits = !load.verdict.traits.empty(),
                    .reason = load.verdict.reason,
                    .path = load.module.path,
                    .digest = load.module.digest,
                    .action = load.action,
                    .process = &load.process,
                    .module = &load.module,
                    .verdict = &load.verdict,
                    .api = load.api,
                    .caller = load.caller,
                    .bytes = load.module.digest ? bytes : std::nullopt,
                    .fingerprint = fingerprint_of(load)},
                   host);
}

Finding finding_of(const Gap& gap, std::optional<Bytes> bytes, std::string_view host) {
  if (gap.outage) return finding_of_outage(gap, *gap.outage, host);
  const Severity severity = severity_of(gap);
  const bool is_low = severity == Severity::kLow;
  // A low alert has the modules of many files.
  const ModuleFacts* telling = gap.module && !is_low ? &*gap.module : nullptr;
  return with_keys({.workload = gap.workload,
                    .kind = name_of(gap.kind),
                    .has_mining_traits = severity == Severity::kCritical,
                    .reason = gap.reason,
                    .path = telling != nullptr ? telling->path : gap.path,
                    .digest = telling != nullptr ? telling->digest : std::nullopt,
                    .count = std::max<uint64_t>(gap.count, 1),
                    .action = gap.action,
                    .process = gap.process ? &*gap.process : nullptr,
                    .module = gap.module ? &*gap.module : nullptr,
                    .api = gap.api,
                    .caller = gap.examination ? gap.examination->caller : std::string_view(),
                    .bytes = telling != nullptr && telling->digest ? bytes : std::nullopt,
                    .examination = gap.examination ? &*gap.examination : nullptr,
                    .is_low = is_low,
                    .fingerprint = fingerprint_of(gap)},
                   host);
}

void Batch::add(const Finding& finding, std::string_view host, uint64_t& room) {
  count += finding.count;
  denied += finding.action == Action::kDenied ? 1 : 0;
  killed += finding.action == Action::kKilled ? 1 : 0;
  last_seen = now();
  if (finding.process != nullptr && processes.size() < kMaxListedProcesses &&
      !processes.contains(finding.process_key)) {
    processes[finding.process_key] = encode_process({std::string(host), *finding.process});
  }
  if (finding.module == nullptr) return;
  auto listed = modules.find(finding.module->digest);
  if (listed == modules.end()) {
    if (modules.size() >= (finding.is_low ? kMaxListedWhenLow : kMaxListedModules)) {
      ++unlisted;
      return;
    }
    listed =
        modules.emplace(finding.module->digest, Module{module_of(finding), modules.size()}).first;
  }
  ++listed->second.seen.count;
  if (finding.bytes && !listed->second.bytes && finding.bytes->size() <= room) {
    listed->second.bytes = *finding.bytes;
    room -= finding.bytes->size();
  }
}

}  // namespace cuwarden
