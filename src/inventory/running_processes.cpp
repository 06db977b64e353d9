#include "inventory/running_processes.h"

#include "base/text.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

// PyTorch has 3,300 modules, if it loads all of them at once.
constexpr size_t kMaxModulesOfProcess = 16384;
constexpr size_t kMaxDistinctModules = 65536;
// Beyond that limit a process still gets this many, so a flood does not hide its neighbours' code.
constexpr size_t kAssuredModulesOfProcess = 256;
constexpr size_t kMaxNews = 65536;
constexpr size_t kMaxPathSize = 512;
// A fatbin has one for each architecture, but a tenant's could have a million.
constexpr size_t kMaxImages = 256;

ModuleRecord essence_of(const ModuleRecord& record) {
  ModuleRecord essence{record.format, record.size};
  for (const ImageIdentity& image : record.images) {
    if (image.holds_code && essence.images.size() < kMaxImages) essence.images.push_back(image);
  }
  const auto packaged = std::ranges::find_if(
      record.sources, [](const Source& source) { return !source.package.empty(); });
  if (packaged != record.sources.end())
    essence.sources.insert({.package = packaged->package, .version = packaged->version});
  return essence;
}

}  // namespace

RunningProcesses::SharedModule RunningProcesses::shared_module(const ModuleFacts& facts,
                                                               std::string_view api,
                                                               const ModuleRecord* record) {
  ModuleFacts kept = facts;
  kept.path = shorten(facts.path, kMaxPathSize);
  std::weak_ptr<const RememberedModule>& known =
      modules_[fmt::format("{}{} {} {} {}", bytes_of(facts.digest.value_or(Digest{})), api,
                           facts.provenance ? name_of(*facts.provenance) : "",
                           record != nullptr ? record->sources.size() + 1 : 0, kept.path)];
  SharedModule module = known.lock();
  if (module) return module;
  known = module = std::make_shared<const RememberedModule>(RememberedModule{
      std::move(kept), std::string(api), record != nullptr ? essence_of(*record) : ModuleRecord()});
  return module;
}

void RunningProcesses::note(const Note& note) {
  if (!note.module.digest) return;
  const Digest& digest = *note.module.digest;
  const Load& load = note.load;
  const std::lock_guard lock(mutex_);
  Running& running = processes_[{load.ref.pid, load.ref.start_ticks}];
  if (!running.loader || running.loader->ref.cgroup_id != load.ref.cgroup_id) {
    Loader loader{load.ref, load.process, note.workload};
    running.loader = std::make_shared<const Loader>(std::move(loader));
  }
  if (note.edition != edition_) has_any_due_ = running.is_due = true;
  const size_t count = running.modules.size();
  const bool has_room = count < kAssuredModulesOfProcess ||
                        (count < kMaxModulesOfProcess && modules_.size() < kMaxDistinctModules);
  const auto held = running.modules.find(digest);
  SharedModule module;
  if (held != running.modules.end()) {
    module = held->second.module;
    held->second.is_revoked = note.standing == Standing::kRevoked;
  } else if (has_room) {
    module = shared_module(note.module, load.api, note.record);
    running.modules[digest] = {module, note.standing == Standing::kRevoked};
  } else {
    running.is_whole = false;
    ModuleFacts facts = note.module;
    facts.path = shorten(facts.path, kMaxPathSize);
    module = std::make_shared<const RememberedModule>(RememberedModule{std::move(facts)});
  }
  add_news(digest, {running.loader, std::move(module), note.standing, load.time, load.time,
                    has_room || held != running.modules.end()});
}

void RunningProcesses::add_news(const Digest& digest, Sighting sighting) {
  const std::pair key(sighting.loader.get(), digest);
  if (const auto known = news_.sightings.find(key); known != news_.sightings.end()) {
    Sighting& other = known->second;
    other.standing = sighting.standing;
    other.first = std::min(other.first, sighting.first);
    other.last = std::max(other.last, sighting.last);
  } else if (news_.sightings.size() < kMaxNews) {
    news_.sightings.emplace(key, std::move(sighting));
  } else {
    ++news_.dropped;
  }
}

void RunningProcesses::restore(Loader loader, const std::vector<RememberedModule>& modules,
                               bool is_whole) {
  const std::lock_guard lock(mutex_);
  Running& running = processes_[{loader.ref.pid, loader.ref.start_ticks}];
  running.loader = std::make_shared<const Loader>(std::move(loader));
  running.is_whole = is_whole;
  has_any_due_ = running.is_due = true;
  for (const RememberedModule& module : modules) {
    running.modules[module.facts.digest.value_or(Digest{})] = {
        shared_module(module.facts, module.api, &module.record)};
  }
}

void RunningProcesses::forget_ended() {
  std::vector<Key> ended;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, running] : processes_) ended.push_back(key);
  }
  std::erase_if(ended, [](const Key& key) { return is_running(key.first, key.second); });
  std::vector<Running> forgotten;  // Freed without the lock.
  const std::lock_guard lock(mutex_);
  for (const Key& key : ended) forgotten.push_back(std::move(processes_.extract(key).mapped()));
  news_.have_processes_ended = news_.have_processes_ended || !ended.empty();
  std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
}

void RunningProcesses::start_new_edition() {
  const std::lock_guard lock(mutex_);
  ++edition_;
  for (auto& [key, running] : processes_) has_any_due_ = running.is_due = true;
}

std::vector<ProcessRef> RunningProcesses::due_for_recheck() {
  std::vector<ProcessRef> due;
  const std::lock_guard lock(mutex_);
  has_any_due_ = false;
  for (auto& [key, running] : processes_) {
    if (std::exchange(running.is_due, false)) due.push_back(running.loader->ref);
  }
  return due;
}

std::optional<RunningProcesses::Snapshot> RunningProcesses::snapshot_of(const ProcessRef& process) {
  if (!is_running(process.pid, process.start_ticks)) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto found = processes_.find({process.pid, process.start_ticks});
  if (found == processes_.end()) return std::nullopt;
  Snapshot snapshot{*found->second.loader, {}, found->second.is_whole};
  for (const auto& [digest, held] : found->second.modules) snapshot.modules.push_back(held.module);
  return snapshot;
}

bool RunningProcesses::note_revocation(const ProcessRef& process, const Digest& module,
                                       bool is_revoked) {
  const std::lock_guard lock(mutex_);
  const auto running = processes_.find({process.pid, process.start_ticks});
  if (running == processes_.end()) return false;
  Held& held = running->second.modules.at(module);
  if (std::exchange(held.is_revoked, is_revoked) == is_revoked) return false;
  // With no times, as nothing was loaded.
  if (is_revoked)
    add_news(module,
             {running->second.loader, held.module, Standing::kRevoked, Time::max(), Time()});
  return true;
}

bool RunningProcesses::has_news() {
  const std::lock_guard lock(mutex_);
  return !news_.sightings.empty() || news_.have_processes_ended;
}

RunningProcesses::News RunningProcesses::take_news() {
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, {});
}

void RunningProcesses::put_back(News news) {
  const std::lock_guard lock(mutex_);
  std::swap(news, news_);
  for (auto& [key, sighting] : news.sightings) add_news(key.second, std::move(sighting));
  news_.dropped += news.dropped;
  news_.have_processes_ended = news_.have_processes_ended || news.have_processes_ended;
}

}  // namespace cuwarden
