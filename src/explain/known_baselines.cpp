#include "explain/known_baselines.h"

namespace cuwarden {
namespace {

// A baseline takes about ten times its size once it is open. Past this they are opened each time.
constexpr uint64_t kMaxKeptBytes = 128 << 20;

}  // namespace

Result<KnownBaselines> KnownBaselines::of(const std::vector<std::string>& paths,
                                          AlertReader& store) {
  KnownBaselines known;
  std::set<Digest> digests;
  for (const std::string& path : paths) {
    auto file = std::make_shared<const BaselineFile>(TRY(BaselineFile::open(path)));
    if (!digests.insert(file->digest()).second) continue;
    const BaselineHeader& header = file->header();
    known.entries_.push_back({.name = {file->digest(), path, path, header.workload, header.release,
                                       header.serial.value_or(0)},
                              .is_named_by_user = true,
                              .file = file});
  }
  for (const RememberedBaseline& remembered : TRY(store.baselines())) {
    if (!digests.insert(remembered.digest).second) continue;
    known.entries_.push_back({{remembered.digest, remembered.path,
                               remembered.copy.empty() ? remembered.path : remembered.copy}});
  }
  return known;
}

KnownBaselines::File KnownBaselines::open(Entry& entry) {
  if (entry.file || entry.is_broken) return entry.file;
  auto opened = BaselineFile::open(entry.name.file);
  if (!opened || opened->digest() != entry.name.digest) {
    entry.is_broken = true;
    faults_.insert(fmt::format("the baseline that was at {} was not searched: {}", entry.name.path,
                               opened ? "it has been replaced" : opened.error().message));
    return nullptr;
  }
  auto file = std::make_shared<const BaselineFile>(std::move(*opened));
  entry.name.workload = file->header().workload;
  entry.name.release = file->header().release;
  entry.name.serial = file->header().serial.value_or(0);
  if (kept_bytes_ < kMaxKeptBytes) {
    kept_bytes_ += file->bytes().size();
    entry.file = file;
  }
  return file;
}

void KnownBaselines::for_each(const Visitor& visit) {
  for (Entry& entry : entries_) {
    if (entry.name.workload.empty()) open(entry);
  }
  for (Entry& entry : entries_) {
    // The store lists what it saw last first.
    const auto supersedes = [&](const Entry& other) {
      const NamedBaseline &old = entry.name, &next = other.name;
      return next.workload == old.workload && next.release == old.release &&
             (next.serial > old.serial ||
              (next.serial == old.serial && next.path == old.path && &other < &entry));
    };
    entry.name.is_superseded = !entry.is_named_by_user && std::ranges::any_of(entries_, supersedes);
    if (const File file = open(entry)) visit(entry.name, file);
  }
}

KnownBaselines::File KnownBaselines::find(const Digest& digest) {
  for (Entry& entry : entries_) {
    if (entry.name.digest == digest) return open(entry);
  }
  return nullptr;
}

std::vector<KnownBaselines::File> KnownBaselines::in_use() {
  std::vector<File> files;
  std::set<std::string> paths;
  for (Entry& entry : entries_) {
    if (entry.is_named_by_user != entries_.front().is_named_by_user) break;
    if (!paths.insert(entry.name.path).second) continue;
    if (File file = open(entry)) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace cuwarden
