#include "inventory/running_processes.h"

#include "base/text.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

// PyTorch has 3,300 modules, if it loads all of them at once, and they weigh 6 MB.
constexpr size_t kMaxModulesOfProcess = 16384;
constexpr uint64_t kMaxWeightOfProcess = 16 << 20;
constexpr uint64_t kMaxWeight = 64 << 20;
// Beyond that limit a process still gets this, so a flood does not hide its neighbours' code.
constexpr uint64_t kAssuredWeightOfProcess = 512 << 10;
constexpr size_t kMaxNews = 65536;
constexpr size_t kMaxPathSize = 512;

uint64_t weight_of(const ModuleFacts& facts, const ModuleRecord* record) {
  return 2 * sizeof(RememberedModule) + 2 * facts.path.size() +
         (record != nullptr ? record->images.size() * sizeof(ImageIdentity) : 0);
}

ModuleFacts with_short_path(ModuleFacts facts) {
  facts.path = shorten(facts.path, kMaxPathSize);
  return facts;
}

ModuleRecord essence_of(const ModuleRecord& record) {
  ModuleRecord essence{record.format, record.size, record.images};
  const auto packaged = std::ranges::find_if(
      record.sources, [](const Source& source) { return !source.package.empty(); });
  if (packaged != record.sources.end())
    essence.sources.insert({.package = packaged->package, .version = packaged->version});
  return essence;
}

}  // namespace

RunningProcesses::SharedModule RunningProcesses::remember(Running& running,
                                                          const ModuleFacts& facts,
                                                          std::string_view api,
                                                          const ModuleRecord* record) {
  if (running.modules.size() >= kMaxModulesOfProcess) return nullptr;
  ModuleFacts kept = with_short_path(facts);
  const std::string key =
      fmt::format("{}{} {} {} {}", bytes_of(facts.digest.value_or(Digest{})), api,
                  facts.provenance ? name_of(*facts.provenance) : "",
                  record != nullptr ? record->sources.size() + 1 : 0, kept.path);
  const auto known = modules_.find(key);
  if (SharedModule module = known != modules_.end() ? known->second.lock() : nullptr) return module;
  const uint64_t weight = weight_of(kept, record);
  if (running.weight + weight >
      (weight_ < kMaxWeight ? kMaxWeightOfProcess : kAssuredWeightOfProcess))
    return nullptr;
  running.weight += weight;
  weight_ += weight;
  auto module = std::make_shared<const RememberedModule>(RememberedModule{
      std::move(kept), std::string(api), record != nullptr ? essence_of(*record) : ModuleRecord()});
  modules_[key] = module;
  return module;
}

void RunningProcesses::note(const Note& note) {
  if (!note.module.digest) return;
  const Digest& digest = *note.module.digest;
  const Load& load = note.load;
  const std::lock_guard lock(mutex_);
  Running& running = processes_[{load.ref.pid, load.ref.start_ticks}];
  if (!running.loader || running.loader->ref.cgroup_id != load.ref.cgroup_id)
    running.loader = std::make_shared<const Loader>(Loader{load.ref, load.process, note.workload});
  if (note.reloads != reloads_) has_any_due_ = running.is_due = true;
  const auto held = running.modules.find(digest);
  SharedModule module = held != running.modules.end()
                            ? held->second.module
                            : remember(running, note.module, load.api, note.record);
  const bool is_remembered = module != nullptr;
  if (is_remembered) {
    running.modules[digest] = {
        module, note.status == ModuleStatus::kRevoked ? Revoked::kAndAllowed : Revoked::kNo};
  } else {
    running.is_whole = false;
    news_.incomplete.insert(running.loader);
    module =
        std::make_shared<const RememberedModule>(RememberedModule{with_short_path(note.module)});
  }
  add_news(digest,
           {running.loader, std::move(module), note.status, load.time, load.time, is_remembered});
}

void RunningProcesses::add_news(const Digest& digest, Sighting sighting) {
  const std::pair key(sighting.loader.get(), digest);
  if (const auto known = news_.sightings.find(key); known != news_.sightings.end()) {
    Sighting& other = known->second;
    other.status = sighting.status;
    other.first = std::min(other.first, sighting.first);
    other.last = std::max(other.last, sighting.last);
  } else if (news_.sightings.size() < kMaxNews) {
    news_.sightings.emplace(key, std::move(sighting));
  } else {
    ++news_.dropped;
    if (news_.incomplete.size() < kMaxNews) news_.incomplete.insert(sighting.loader);
  }
}

void RunningProcesses::restore(Loader loader,
                               const std::vector<std::pair<RememberedModule, bool>>& modules,
                               bool is_whole) {
  const std::lock_guard lock(mutex_);
  Running& running = processes_[{loader.ref.pid, loader.ref.start_ticks}];
  // After a handover, this agent may have seen the process load already.
  if (!running.loader) running.loader = std::make_shared<const Loader>(std::move(loader));
  running.is_whole = running.is_whole && is_whole;
  has_any_due_ = running.is_due = true;
  for (const auto& [stored, is_revoked] : modules) {
    const SharedModule module = remember(running, stored.facts, stored.api, &stored.record);
    running.is_whole = running.is_whole && module;
    if (!module) continue;
    running.modules.try_emplace(stored.facts.digest.value_or(Digest{}),
                                Held{module, is_revoked ? Revoked::kAndAllowed : Revoked::kNo});
  }
}

void RunningProcesses::forget_ended() {
  std::vector<Key> ended;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, running] : processes_) ended.push_back(key);
  }
  std::erase_if(ended, [](const Key& key) { return is_running(key.first, key.second); });
  const std::lock_guard lock(mutex_);
  for (const Key& key : ended) processes_.erase(key);
  news_.have_processes_ended = news_.have_processes_ended || !ended.empty();
  weight_ = 0;
  std::erase_if(modules_, [this](const auto& entry) {
    const SharedModule module = entry.second.lock();
    weight_ += module ? weight_of(module->facts, &module->record) : 0;
    return !module;
  });
}

void RunningProcesses::note_reload() {
  const std::lock_guard lock(mutex_);
  ++reloads_;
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
                                       Revoked revoked) {
  const std::lock_guard lock(mutex_);
  const auto running = processes_.find({process.pid, process.start_ticks});
  if (running == processes_.end()) return false;
  Held& held = running->second.modules.at(module);
  if (std::exchange(held.revoked, revoked) >= revoked) return false;
  // With no times, as nothing was loaded.
  add_news(module,
           {running->second.loader, held.module, ModuleStatus::kRevoked, Time::max(), Time()});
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
  news_.incomplete.merge(news.incomplete);
  news_.dropped += news.dropped;
  news_.have_processes_ended = news_.have_processes_ended || news.have_processes_ended;
}

}  // namespace cuwarden
