#include "explain/known_baselines.h"

namespace cuwarden {
namespace {

// A baseline takes about ten times its size once it is open. Past this they are opened each time.
constexpr uint64_t kMaxKeptBytes = 128 << 20;

std::string not_searched(const std::string& path, const std::string& why) {
  return fmt::format("the baseline that was at {} was not searched: {}", path, why);
}

}  // namespace

Result<KnownBaselines> KnownBaselines::of(const std::vector<SharedBaseline>& named,
                                          AlertSource& store, std::span<const uint64_t> alerts) {
  KnownBaselines known;
  std::set<Digest> digests;
  for (const SharedBaseline& file : named) {
    const std::string& path = file->path();
    if (!digests.insert(file->digest()).second) continue;
    const BaselineHeader& header = file->header();
    known.entries_.push_back({.name = {file->digest(), path, path, header.workload, header.release},
                              .is_named_by_user = true,
                              .file = file,
                              .header = header});
  }
  for (const RememberedBaseline& remembered : TRY(store.baselines(alerts))) {
    if (!digests.insert(remembered.digest).second) continue;
    if (!remembered.fault.empty()) {
      known.faults_.insert(not_searched(remembered.path, remembered.fault));
      continue;
    }
    known.entries_.push_back({{remembered.digest, remembered.path,
                               remembered.copy.empty() ? remembered.path : remembered.copy}});
  }
  return known;
}

SharedBaseline KnownBaselines::open(Entry& entry) {
  if (entry.file || entry.is_broken) return entry.file;
  auto opened = BaselineFile::open(entry.name.file);
  if (!opened || opened->digest() != entry.name.digest) {
    entry.is_broken = true;
    faults_.insert(
        not_searched(entry.name.path, opened ? "it has been replaced" : opened.error().message));
    return nullptr;
  }
  auto file = std::make_shared<const BaselineFile>(std::move(*opened));
  entry.name.workload = file->header().workload;
  entry.name.release = file->header().release;
  entry.header = file->header();
  if (kept_bytes_ < kMaxKeptBytes) {
    kept_bytes_ += file->size();
    entry.file = file;
  }
  return file;
}

void KnownBaselines::form_sets() {
  Serials named;
  Serials all;
  for (Entry& entry : entries_) {
    if (entry.name.workload.empty()) open(entry);
    if (entry.is_named_by_user) named.note(entry.header);
    all.note(entry.header);
  }
  // Those that the user names count together, as for `verify`, and the others by workload.
  const auto group_of = [](const Entry& entry) {
    return entry.is_named_by_user ? "" : entry.name.workload;
  };
  std::map<std::string, std::vector<SharedBaseline>> groups;
  std::set<std::string> paths;
  std::set<std::tuple<std::string, std::string, std::string>> releases;
  std::vector<Entry*> current;
  // The store lists what it saw last first.
  for (Entry& entry : entries_) {
    NamedBaseline& name = entry.name;
    name.is_superseded = !(entry.is_named_by_user ? named : all).check(entry.header) ||
                         !releases.emplace(name.path, name.workload, name.release).second;
    if (name.is_superseded || !entry.file || !paths.insert(name.path).second) continue;
    groups[group_of(entry)].push_back(entry.file);
    current.push_back(&entry);
  }
  for (auto& [group, files] : groups) {
    const auto set = std::make_shared<const BaselineSet>(std::move(files));
    for (Entry* entry : current) {
      if (group_of(*entry) == group) entry->set = set;
    }
  }
}

void KnownBaselines::for_each(const Visitor& visit) {
  if (!std::exchange(has_sets_, true)) form_sets();
  for (Entry& entry : entries_) {
    const SharedBaseline file = open(entry);
    if (!file) continue;
    const auto set = entry.set ? entry.set : std::make_shared<const BaselineSet>(std::vector{file});
    if (entry.file) entry.set = set;
    visit(entry.name, *file, *set);
  }
}

SharedBaseline KnownBaselines::find(const Digest& digest) {
  for (Entry& entry : entries_) {
    if (entry.name.digest == digest) return open(entry);
  }
  return nullptr;
}

std::vector<SharedBaseline> KnownBaselines::in_use() {
  std::vector<SharedBaseline> files;
  std::set<std::string> paths;
  for (Entry& entry : entries_) {
    if (entry.is_named_by_user != entries_.front().is_named_by_user) break;
    if (!paths.insert(entry.name.path).second) continue;
    if (SharedBaseline file = open(entry)) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace cuwarden
