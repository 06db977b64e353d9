#include "inventory/inventory_output.h"

#include <set>

#include "base/json_writer.h"
#include "base/text.h"
#include "explain/wording.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxShownGroups = 5;
// Log pipelines drop long lines.
constexpr size_t kMaxGroupsInJson = 64;
constexpr size_t kMaxShownPids = 8;
constexpr size_t kMaxScannedPaths = 8;

struct Totals {
  explicit Totals(const OwnerEntry& entry) {
    for (const LoadedGroup& group : entry.groups) {
      modules += group.modules;
      by_status.at(static_cast<size_t>(group.status)) += group.modules;
      first_seen = std::min(first_seen, group.first_seen);
      last_seen = std::max(last_seen, group.last_seen);
      if (group.status != ModuleStatus::kStock) not_stock.push_back(group);
    }
    std::ranges::stable_sort(not_stock, std::greater(), &LoadedGroup::status);
  }

  uint64_t modules = 0;
  std::array<uint64_t, kModuleStatusNames.size()> by_status{};
  Time first_seen = Time::max();
  Time last_seen = Time::min();
  std::vector<LoadedGroup> not_stock;  // The most worrying first.
};

// A scan of the folder that has the packages' records can name them.
std::string scanned_path_of(const std::string& file) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = file.find(folder); at != std::string::npos)
      return file.substr(0, at + folder.size() - 1);
  }
  return file;
}

std::string place_text(const LoadedGroup& group) {
  if (group.path.empty()) return "memory";
  std::string text = group.path;
  if (!group.package.empty()) text += fmt::format(" ({} {})", group.package, group.version);
  if (group.provenance) text.append(", ").append(describe(*group.provenance));
  return text;
}

std::string pids_text(const std::vector<pid_t>& pids) {
  std::vector<std::string> words;
  for (size_t i = 0; i < std::min(pids.size(), kMaxShownPids); ++i)
    words.push_back(std::to_string(pids[i]));
  if (pids.size() > kMaxShownPids) words.push_back(fmt::format("+{}", pids.size() - kMaxShownPids));
  return join(words, ",");
}

void write_slurm_job(JsonLine& line, const std::vector<SlurmJob>& steps) {
  if (steps.empty()) return;
  const SlurmJob& first = steps.front();
  std::vector<std::string_view> names;
  names.reserve(steps.size());
  for (const SlurmJob& step : steps) names.emplace_back(step.step);
  line.object("slurm", [&] {
    line.field("job", first.job).values("steps", names).field_unless_empty("user", first.user);
    line.field_unless_empty("account", first.account);
    line.field_unless_empty("partition", first.partition);
  });
}

void write_owner(JsonLine& line, const OwnerEntry& entry) {
  const Owner& owner = entry.owner;
  line.field("owner", owner.text()).field_unless_empty("image", owner.image);
  line.field_unless_empty("container", owner.container).field_unless_empty("pod", owner.pod);
  line.field_unless_empty("job", owner.job).field_unless_empty("user", owner.user);
  line.field_unless_empty("workload", entry.workload).values("running", entry.running);
  write_slurm_job(line, entry.slurm_steps);
  if (entry.host_count != 0)
    line.field("host_count", entry.host_count).values("hosts", entry.hosts);
}

void write_group(JsonLine& line, const LoadedGroup& group) {
  line.field("status", name_of(group.status)).field_unless_empty("path", group.path);
  if (group.provenance) line.field("provenance", name_of(*group.provenance));
  line.field_unless_empty("package", group.package).field_unless_empty("version", group.version);
}

void write_times(JsonLine& line, Time first, Time last) {
  line.field("first_seen", time_text(first)).field("last_seen", time_text(last));
}

}  // namespace

std::string baseline_command(const OwnerEntry& entry, const std::vector<std::string>& shared) {
  const Owner& owner = entry.owner;
  const bool is_contained = !owner.image.empty() || !owner.container.empty() || owner.user.empty();
  const std::string root = !is_contained           ? ""
                           : entry.running.empty() ? "CONTAINER_ROOT"
                                                   : proc_path(entry.running.front(), "root");
  std::set<std::string> inputs;
  bool has_code_from_memory = false;
  for (const LoadedGroup& group : entry.groups) {
    // An undeclared job's own baseline must also hold what other workloads list.
    const bool is_needed = group.status == ModuleStatus::kUnlisted ||
                           (group.status == ModuleStatus::kListed && group.provenance);
    if (!is_needed) continue;
    if (group.path.empty()) {
      has_code_from_memory = true;
    } else if (group.provenance == Provenance::kImage && !owner.image.empty()) {
      inputs.insert(shell_word("docker://" + owner.image));
    } else if (inputs.size() < kMaxScannedPaths) {
      inputs.insert(shell_word(root + scanned_path_of(group.path)));
    }
  }
  const std::string name = entry.workload.empty() ? "NAME" : shell_word(entry.workload);
  const std::string output = fmt::format("--workload {0} -o {0}.baseline --append", name);
  std::vector<std::string> commands;
  if (!inputs.empty()) {
    commands.push_back(fmt::format("cuwarden scan {} {}", join(inputs, " "), output));
    for (const std::string& path : shared) commands.back() += " --without " + shell_word(path);
  }
  if (has_code_from_memory) commands.push_back(fmt::format("cuwarden learn {} -- COMMAND", output));
  return join(commands, " && ");
}

std::string summary_text(const OwnerEntry& entry, const std::string& command) {
  const Totals totals(entry);
  std::string text = printable(entry.owner.text()) + "\n";
  const auto add = [&](std::string_view label, std::string_view line) {
    if (!line.empty()) text += fmt::format("  {:<9} {}\n", label, printable(line));
  };
  add("workload", entry.workload);
  if (entry.host_count != 0) add("nodes", hosts_text(entry.host_count, entry.hosts));
  add("seen", clock_text(totals.first_seen) + " to " + clock_text(totals.last_seen));
  add("running", entry.running.empty() ? "" : "pid " + pids_text(entry.running));
  std::vector<std::string> counts;
  for (size_t i = 0; i < kModuleStatusNames.size(); ++i) {
    if (i == 0 || totals.by_status.at(i) != 0)
      counts.push_back(fmt::format("{} {}", totals.by_status.at(i), kModuleStatusNames.at(i)));
  }
  add("modules", fmt::format("{}: {}", totals.modules, join(counts, ", ")));
  const std::vector<LoadedGroup>& groups = totals.not_stock;
  for (size_t i = 0; i < std::min(groups.size(), kMaxShownGroups); ++i)
    add(name_of(groups[i].status),
        fmt::format("{} from {}", groups[i].modules, place_text(groups[i])));
  if (groups.size() > kMaxShownGroups)
    add("", "and " + counted(groups.size() - kMaxShownGroups, "more file"));
  add("baseline", command);
  return text;
}

std::string summary_json(const OwnerEntry& entry, const std::string& command) {
  Totals totals(entry);
  JsonLine line;
  write_owner(line.field("type", "inventory_owner"), entry);
  write_times(line, totals.first_seen, totals.last_seen);
  line.field("modules", totals.modules);
  for (size_t i = 0; i < kModuleStatusNames.size(); ++i)
    line.field(kModuleStatusNames.at(i), totals.by_status.at(i));
  line.field("forgotten", entry.forgotten).field("not_stock_count", totals.not_stock.size());
  totals.not_stock.resize(std::min(totals.not_stock.size(), kMaxGroupsInJson));
  line.objects("not_stock", totals.not_stock, [&](const LoadedGroup& group) {
    write_group(line, group);
    line.field("modules", group.modules);
  });
  return line.field_unless_empty("baseline_command", command).finish();
}

std::vector<std::vector<std::string>> module_rows(const std::vector<OwnerEntry>& entries) {
  std::vector<std::vector<std::string>> rows = {
      {"OWNER", "WORKLOAD", "STATUS", "FIRST SEEN", "LAST SEEN", "RUNNING", "FROM"}};
  const bool is_of_fleet = !entries.empty() && !entries.front().hosts.empty();
  if (is_of_fleet) rows.back().insert(rows.back().begin(), "NODE");
  for (const OwnerEntry& entry : entries) {
    const LoadedGroup& group = entry.groups.front();
    rows.push_back({entry.owner.text(), entry.workload, std::string(name_of(group.status)),
                    clock_text(group.first_seen), clock_text(group.last_seen),
                    pids_text(entry.running), place_text(group)});
    if (is_of_fleet) rows.back().insert(rows.back().begin(), entry.hosts.front());
  }
  return rows;
}

std::string module_json(const OwnerEntry& entry, std::string_view digest) {
  const LoadedGroup& group = entry.groups.front();
  JsonLine line;
  write_owner(line.field("type", "inventory_module").field("digest", digest), entry);
  write_times(line, group.first_seen, group.last_seen);
  write_group(line, group);
  return line.finish();
}

}  // namespace cuwarden
