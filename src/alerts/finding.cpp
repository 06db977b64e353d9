#include "alerts/finding.h"

#include "alerts/facts.h"
#include "alerts/store_limits.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxKeptNames = 4;
constexpr size_t kMaxNameSize = 400;
constexpr size_t kMaxReasonSize = 1000;

std::string key_of(std::initializer_list<std::string_view> parts) {
  Sha256 hash;
  for (const std::string_view part : parts) hash.add(bytes_of(part.size())).add(part);
  return to_hex(bytes_of(hash.digest()).substr(0, 12));
}

// "3 loads" and "5 loads" are the same fault.
std::string without_numbers(std::string_view text) {
  std::string words(text);
  std::erase_if(words, is_digit);
  return words;
}

// A file that is merely mapped may be one of an endless series.
bool comes_from_library(const Finding& finding) {
  const std::string_view name = std::string_view(finding.path).substr(finding.path.rfind('/') + 1);
  return finding.module->origin == Origin::kMapping &&
         (name.find(".so") != std::string_view::npos || finding.path == finding.process->exe);
}

Finding with_keys(Finding finding, std::string_view host) {
  const Process nobody;
  const Process& process = finding.process != nullptr ? *finding.process : nobody;
  const std::string sort =
      key_of({finding.workload, finding.kind, bytes_of(finding.has_mining_traits)});
  finding.family_key = key_of({sort, process.container.image, process.exe});
  if (finding.process != nullptr) {
    finding.process_key =
        key_of({host, bytes_of(process.pid), bytes_of(process.start_time.value_or(Time()))});
  }
  if (finding.verdict == nullptr || !finding.module->digest) {
    const bool is_lost = finding.kind == name_of(GapKind::kLost);
    const bool by_path = finding.verdict != nullptr || finding.module == nullptr;
    finding.fault_key = key_of({finding.family_key, is_lost ? "" : without_numbers(finding.reason),
                                by_path ? finding.path : ""});
  }
  finding.source_key = finding.verdict == nullptr    ? finding.fault_key
                       : comes_from_library(finding) ? key_of({sort, "library", finding.path})
                                                     : key_of({sort, finding.process_key});
  return finding;
}

SeenModule module_of(const Finding& finding) {
  SeenModule seen = finding.verdict != nullptr ? seen_module(*finding.module, *finding.verdict)
                                               : SeenModule{.module = *finding.module};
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
                  .baseline = verdict.baseline,
                  .nearest = verdict.nearest,
                  .nearest_path = verdict.nearest_path};
  const auto& names = verdict.changes.changed.empty() ? verdict.kernels : verdict.changes.changed;
  for (size_t i = 0; i < std::min(names.size(), kMaxKeptNames); ++i) {
    seen.kernels.push_back(shorten(names[i], kMaxNameSize));
  }
  for (size_t i = 0; i < std::min(verdict.traits.size(), kMaxKeptNames); ++i) {
    seen.traits.push_back(
        {shorten(verdict.traits[i].kernel, kMaxNameSize), verdict.traits[i].sign});
  }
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
                    .bytes = load.module.digest ? bytes : std::nullopt},
                   host);
}

Finding finding_of(const Gap& gap, std::string_view host) {
  return with_keys({.workload = gap.workload,
                    .kind = name_of(gap.kind),
                    .reason = gap.reason,
                    .path = gap.path,
                    .count = std::max<uint64_t>(gap.count, 1),
                    .action = gap.action,
                    .process = gap.process ? &*gap.process : nullptr,
                    .module = gap.module ? &*gap.module : nullptr,
                    .api = gap.api},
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
    if (modules.size() >= kMaxListedModules) {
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
