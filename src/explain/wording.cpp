#include "explain/wording.h"

#include "alerts/store_limits.h"
#include "base/text.h"
#include "explain/steps.h"
#include "gpucode/demangle.h"
#include "model/owner.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxLines = 8;
constexpr size_t kMaxNameSize = 240;
constexpr size_t kMaxListSize = 300;
// A patch seldom touches more modules of a file than this.
constexpr uint64_t kFewModules = 4;

class Facts {
 public:
  void add(std::string_view label, std::string line) {
    if (line.empty()) return;
    if (all.empty() || all.back().label != label) all.push_back({label, {}});
    all.back().lines.push_back(std::move(line));
  }

  template <class Range, class Describe>
  void list(std::string_view label, const Range& items, Describe describe) {
    for (size_t i = 0; i < std::min(items.size(), kMaxLines); ++i) add(label, describe(items[i]));
    if (items.size() > kMaxLines) add(label, fmt::format("and {} more", items.size() - kMaxLines));
  }

  std::vector<Fact> all;
};

std::string baseline_text(const NamedBaseline& baseline) {
  return fmt::format("{} (workload {}{})", baseline.path, baseline.workload,
                     baseline.release.empty() ? "" : ", release " + baseline.release);
}

std::string source_text(const Source& source) {
  std::vector<std::string> parts;
  if (!source.package.empty()) parts.push_back(source.package + " " + source.version);
  if (!source.path.empty()) parts.push_back(source.path);
  if (source.how == kApproved) parts.push_back("approved by " + source.by + ": " + source.reason);
  if (parts.empty() && source.how == kLearned) parts.emplace_back("learned from a run");
  return join(parts, ", ");
}

std::string process_text(const SeenProcess& seen) {
  const Process& process = seen.process;
  if (process.is_whole_pod()) return "those of the pod, on " + seen.host;
  return fmt::format("pid {} on {}{}{}", process.pid, seen.host,
                     process.uid ? fmt::format(", uid {}", *process.uid) : "",
                     process.exe.empty() ? "" : ", " + process.exe);
}

std::string slurm_text(const SlurmJob& slurm) {
  std::string text = "job " + slurm.job;
  for (const auto& [label, value] : {std::pair("step", slurm.step),
                                     {"user", slurm.user},
                                     {"account", slurm.account},
                                     {"partition", slurm.partition}}) {
    if (!value.empty()) text += fmt::format(", {} {}", label, value);
  }
  return text;
}

// One line for each owner, with its processes.
void add_jobs(Facts& facts, const std::vector<SeenProcess>& processes) {
  std::map<std::string, std::vector<std::string>> pids;
  for (const SeenProcess& seen : processes)
    pids[owner_of(seen.process).text()].push_back(std::to_string(seen.process.pid));
  for (const auto& [owner, own] : pids)
    facts.add("ran", fmt::format("{}: pid {}", owner, shorten(join(own, ","), kMaxListSize)));
}

void add_process(Facts& facts, const SeenProcess& seen) {
  const Process& process = seen.process;
  facts.add("process", process_text(seen));
  std::vector<std::string> words;
  words.reserve(process.command.size());
  for (const std::string& word : process.command) words.push_back(shell_word(word));
  facts.add(kCommandLabel, shorten(join(words, " "), 2 * kMaxListSize));
  words.clear();
  for (const Ancestor& parent : process.parents)
    words.push_back(fmt::format("{} ({})", parent.name, parent.pid));
  facts.add("parents", join(words, " < "));
  const Container& container = process.container;
  words = {container.id.substr(0, 12), container.name, container.image, container.image_digest};
  std::erase(words, "");
  if (container.is_unverified && !words.empty())
    words.emplace_back("unverified: a tenant could have written this");
  facts.add("container", join(words, ", "));
  if (const auto& pod = process.pod) {
    facts.add("pod", pod->name_space + "/" + pod->name +
                         (pod->owner.empty() ? "" : ", owned by " + pod->owner));
  }
  if (process.slurm) facts.add("slurm", slurm_text(*process.slurm));
}

std::string rarity_text(const Rarity& rarity) {
  return fmt::format("{}on {} of {}, in {}, since {}",
                     is_new_to_fleet(rarity.first_seen) ? "new to the fleet: " : "", rarity.hosts,
                     counted(rarity.fleet_size, "node"),
                     rarity.container_images == 0
                         ? "no container image"
                         : counted(rarity.container_images, "container image"),
                     clock_text(rarity.first_seen));
}

std::string change_text(const ByteChange& change) {
  if (change.section.empty()) return fmt::format("{}: {}", change.image, change.what);
  // A message that names its section is about all of that section, so it needs no offset.
  if (change.what.ends_with(": " + change.section))
    return fmt::format("{}: {}", change.image, shorten(change.what, kMaxListSize));
  std::string_view section = change.section;
  const bool is_kernel = consume(section, ".text.");
  const std::string place =
      is_kernel ? "the code of " + kernel_text(section)
      : change.symbol.empty()
          ? shorten(section, kMaxNameSize)
          : fmt::format("{} in {}", kernel_text(change.symbol), shorten(section, kMaxNameSize));
  return fmt::format("{}: {}, from offset {:#x} of {}", change.image, change.what, change.offset,
                     place);
}

void add_nearest(Facts& facts, const Explanation& explanation, const Nearest& nearest) {
  facts.add("nearest", digest_text(nearest.digest));
  facts.add("nearest", source_text(nearest.source));
  if (nearest.difference) {
    const KernelChanges& kernels = nearest.difference->kernels;
    facts.add("differs in", shorten(join(nearest.differing_images, ", "), kMaxListSize));
    facts.list("changed", kernels.changed, kernel_text);
    facts.list("new", kernels.added, kernel_text);
    facts.list("gone", kernels.removed, kernel_text);
  }
  // Where the other release is known, the bytes would only distract.
  if (!explanation.holders.empty()) return;
  for (const ByteChange& change : nearest.changes.first) facts.add("where", change_text(change));
  if (const uint64_t more = nearest.changes.count - nearest.changes.first.size(); more != 0)
    facts.add("where", "and " + counted(more, "more place"));
  constexpr std::array<std::string_view, 4> kVerdicts = {"not checked", "the file differs too",
                                                         "only the copy in memory differs",
                                                         "no file to compare with"};
  facts.add("on disk", fmt::format("{}: {}", kVerdicts.at(static_cast<size_t>(nearest.on_disk)),
                                   nearest.on_disk_detail));
}

void add_contents(Facts& facts, const Explanation& explanation) {
  if (!explanation.was_read) {
    facts.list("kernels", explanation.seen.kernels, kernel_text);
    return;
  }
  facts.add("holds", fmt::format("{}, for {}", counted(explanation.kernels.size(), "kernel"),
                                 shorten(join(explanation.images, ", "), kMaxListSize)));
  if (!explanation.nearest || !explanation.nearest->difference)
    facts.list("kernels", explanation.kernels, kernel_text);
  facts.add("toolchain",
            explanation.toolchains.empty()
                ? "the module names no compiler"
                : join(explanation.toolchains, ", ") + " (as the module states; not verified)");
}

}  // namespace

std::string clock_text(Time time) {
  const std::string text = time_text(time);
  return text.substr(0, 10) + " " + text.substr(11, 8) + " UTC";
}

std::string hosts_text(uint64_t count, const std::vector<std::string>& first) {
  const uint64_t more = count - std::min<uint64_t>(count, first.size());
  return fmt::format("{}: {}{}", count, shorten(join(first, ", "), kMaxListSize),
                     more == 0 ? "" : fmt::format(", and {} more", more));
}

std::string kernel_text(std::string_view mangled) {
  std::string name = demangle(mangled);
  // What tells one instance of a template from another comes late in its name.
  constexpr std::string_view kFiller = "(anonymous namespace)::";
  for (size_t at = 0; name.size() > kMaxNameSize && (at = name.find(kFiller, at)) != Bytes::npos;)
    name.erase(at, kFiller.size());
  return shorten(name, kMaxNameSize);
}

std::vector<Fact> facts_of(const Analysis& analysis) {
  Facts facts;
  uint64_t modules = 0;
  for (const auto& [cause, count] : analysis.causes) modules += count;
  if (const auto& alert = analysis.alert) {
    facts.add("owner", alert->owner);
    if (alert->host_count != 0) facts.add("nodes", hosts_text(alert->host_count, alert->hosts));
    if (analysis.explanations.empty())
      facts.add("reason", (alert->path.empty() ? "" : alert->path + ": ") + alert->reason);
    std::string counts = counted(alert->count, "finding");
    if (modules != 0) counts += ", for " + counted(modules, "module");
    if (alert->process_count != 0) {
      counts += fmt::format(
          ", in {}{}",
          alert->process_count < (alert->is_low ? kMaxListedWhenLow : kMaxListedProcesses)
              ? ""
              : "at least ",
          counted(alert->process_count, "process"));
    }
    if (alert->denied != 0) counts += fmt::format("; {} denied", alert->denied);
    if (alert->killed != 0) counts += fmt::format("; {} led to a kill", alert->killed);
    facts.add("count", counts);
    if (alert->unlisted != 0 && alert->is_low) {
      facts.add("count", "a low alert lists only its first modules; the inventory has them all");
    } else if (alert->unlisted != 0) {
      facts.add("count", counted(alert->unlisted, "finding") +
                             " cannot be explained: the alert's list of modules was already full");
    }
    const std::string first = clock_text(alert->first_seen);
    const std::string last = clock_text(alert->last_seen);
    facts.add("seen", first == last ? first : first + " to " + last);
    if (const auto& acknowledged = alert->acknowledged) {
      facts.add("closed", fmt::format("acknowledged by {} at {}{}", acknowledged->by,
                                      clock_text(acknowledged->time),
                                      acknowledged->note.empty() ? "" : ": " + acknowledged->note));
    }
  }
  if (const auto& package = analysis.package) {
    facts.add("package", fmt::format("{} {}{}", package->name, package->version,
                                     package->earlier_version.empty()
                                         ? ""
                                         : ", where the baseline has " + package->earlier_version));
    facts.add("file", describe_origin(analysis.explanations.front().seen.module));
    facts.add("file", "it holds all these modules, and is as pip recorded it");
  }
  if (analysis.explanations.empty() && analysis.processes.size() == 1) {
    add_process(facts, analysis.processes.front());
  } else if (analysis.alert && analysis.alert->is_outage()) {
    add_jobs(facts, analysis.processes);
  } else if (analysis.processes.size() > 1) {
    facts.list("processes", analysis.processes, process_text);
    if (analysis.alert && analysis.alert->process_count > analysis.processes.size())
      facts.add("processes", "and others");
  }
  if (modules < 2 || analysis.package) return facts.all;
  for (const auto& [cause, count] : analysis.causes) {
    facts.add("causes",
              fmt::format("{}: {}", counted(count, "module"),
                          cause == Cause::kKnown ? "in the baseline" : words_for(cause).title));
  }
  const auto is_known_by_code = [](const Explanation& explanation) {
    return !explanation.holders.empty() && explanation.holders.front().by_code;
  };
  const auto& shown = analysis.explanations;
  if (shown.size() < modules && std::any_of(shown.begin(), shown.end(), is_known_by_code))
    facts.add(
        "note",
        "the modules not shown were looked up by digest only; --all also compares their code");
  const auto changed = analysis.causes.find(Cause::kTamperingOrRebuild);
  if (changed != analysis.causes.end() && changed->second > kFewModules) {
    facts.add("note",
              "so many changed modules are usual for an upgrade or a rebuild, though a "
              "patch could hide among them");
  }
  return facts.all;
}

std::vector<Fact> facts_of(const Explanation& explanation) {
  const SeenModule& seen = explanation.seen;
  const ModuleFacts& module = seen.module;
  Facts facts;
  if (module.digest) {
    facts.add("module", fmt::format("{} ({}, {})", digest_text(*module.digest),
                                    name_of(module.format), counted(module.size, "byte")));
  }
  if (!explanation.kind.empty()) facts.add("verdict", explanation.kind + ": " + seen.reason);
  if (explanation.rarity) facts.add("rarity", rarity_text(*explanation.rarity));
  if (explanation.baseline) facts.add("baseline", baseline_text(*explanation.baseline));
  facts.list("revoked", explanation.revokers, [](const std::string& words) { return words; });
  facts.list("known in", explanation.holders, [](const Holder& holder) {
    const std::string source = source_text(holder.source);
    return baseline_text(holder.baseline) + (holder.by_code ? ", as an equivalent build" : "") +
           (source.empty() ? "" : ", from " + source);
  });
  if (const auto& holder = seen.holder; holder && explanation.holders.empty()) {
    facts.add("known in", fmt::format("workload {}{}", holder->workload,
                                      holder->package.empty()
                                          ? ""
                                          : ", from " + holder->package + " " + holder->version));
  }
  if (seen.is_from_stock_generator)
    facts.add("made by", "a stock library, for one of its operators");
  if (!seen.not_examined.empty()) facts.add("note", "it was not examined: " + seen.not_examined);
  facts.list("mining?", seen.traits, [](const MiningTrait& trait) {
    return fmt::format("{}, in {}", trait.sign, kernel_text(trait.kernel));
  });
  if (explanation.nearest) add_nearest(facts, explanation, *explanation.nearest);
  add_contents(facts, explanation);
  if (module.origin || !module.path.empty()) facts.add("from", describe_origin(module));
  if (!seen.api.empty()) {
    facts.add("call", seen.api + (seen.caller.empty() ? "" : ", from " + seen.caller));
  }
  if (explanation.process) add_process(facts, *explanation.process);
  facts.add("evidence", explanation.evidence);
  for (const std::string& note : explanation.notes) facts.add("note", note);
  return facts.all;
}

}  // namespace cuwarden
