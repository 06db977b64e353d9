#include "agent/judges.h"

namespace cuwarden {
namespace {

// As files. That is six baselines of PyTorch, or any number that hold only a team's own code.
constexpr uint64_t kAlwaysOpenBytes = 64 << 20;
constexpr std::chrono::minutes kIdleLimit(10);
constexpr std::chrono::seconds kPauseAfterFault(5);
// Each one slows the opening of a baseline that has new modules.
constexpr size_t kMaxComparedFiles = 16;

Holding holding_of(const BaselineFile& file, const ModuleRecord& record) {
  Holding holding{file.header().workload, file.digest()};
  for (const Source& source : record.sources) {
    if (holding.package.empty())
      std::tie(holding.package, holding.version) = std::tie(source.package, source.version);
  }
  return holding;
}

}  // namespace

std::vector<SharedBaseline> Judges::list_open_files() const {
  std::vector<SharedBaseline> files;
  for (const Slots* slots : {&*slots_, &prepared_}) {
    for (const auto& slot : *slots) {
      if (slot->file) files.push_back(slot->file);
    }
  }
  return files;
}

uint64_t Judges::open_size() const {
  uint64_t size = 0;
  for (const SharedBaseline& file : list_open_files()) size += file->size();
  return size;
}

std::vector<SharedBaseline> Judges::open_files() {
  const std::lock_guard lock(mutex_);
  return list_open_files();
}

Result<SharedBaseline> Judges::open(Slot& slot) {
  const std::lock_guard opening(slot.opening);
  std::unique_lock lock(mutex_);
  slot.last_use = Clock::now();
  if (slot.file) return slot.file;
  std::vector<SharedBaseline> others = list_open_files();
  lock.unlock();
  std::ranges::sort(others, std::greater(), &BaselineFile::size);
  others.resize(std::min(others.size(), kMaxComparedFiles));
  SharedBaseline file = TRY(slot.kept->open(std::move(others)));
  lock.lock();
  return slot.file = std::move(file);
}

SharedBaseline Judges::open_or_tell(Slot& slot) {
  std::unique_lock lock(mutex_);
  if (slot.failed_at && Clock::now() < *slot.failed_at + kPauseAfterFault) return nullptr;
  lock.unlock();
  const Result<SharedBaseline> file = open(slot);
  lock.lock();
  const auto failed_before =
      std::exchange(slot.failed_at, file ? std::nullopt : std::optional(Clock::now()));
  lock.unlock();
  if (!file && !failed_before) {
    notify_({"agent", "baseline_unreadable",
             "the loads that need this baseline are lost: " + file.error().message,
             slot.kept->path(), slot.kept->header().workload, true});
  }
  return file ? *file : nullptr;
}

Status Judges::prepare(const std::shared_ptr<KeptBaseline>& baseline,
                       const KeptBaseline* replaced) {
  const auto slot = std::make_shared<Slot>();
  slot->kept = baseline;
  std::unique_lock lock(mutex_);
  const bool is_wanted =
      open_size() < kAlwaysOpenBytes || std::ranges::any_of(*slots_, [&](const auto& old) {
        return old->kept.get() == replaced && old->file;
      });
  lock.unlock();
  if (!is_wanted) {
    baseline->drop_bytes();
    return Ok{};
  }
  TRY(open(*slot));
  lock.lock();
  prepared_.push_back(slot);
  return Ok{};
}

void Judges::use(const KeptBaselines& baselines) {
  const std::lock_guard lock(mutex_);
  std::map<const KeptBaseline*, std::shared_ptr<Slot>> known;
  for (const Slots* slots : {&*slots_, &std::as_const(prepared_)}) {
    for (const auto& slot : *slots) known[slot->kept.get()] = slot;
  }
  prepared_.clear();
  if (std::ranges::equal(*slots_, baselines, {}, &Slot::kept)) return;
  Slots slots;
  workloads_.clear();
  generators_.clear();
  for (const auto& baseline : baselines) {
    std::shared_ptr<Slot>& slot = slots.emplace_back(known[baseline.get()]);
    if (!slot) (slot = std::make_shared<Slot>())->kept = baseline;
    workloads_.insert(baseline->header().workload);
    for (const auto& [digest, source] : baseline->header().generators) {
      if (source.how == kScanned) generators_.insert(digest);
    }
  }
  slots_ = std::make_shared<const Slots>(std::move(slots));
  judges_.clear();
}

bool Judges::has_baseline_for(const std::string& workload) {
  const std::lock_guard lock(mutex_);
  return workloads_.contains(workload);
}

std::shared_ptr<const Judge> Judges::judge_for(const std::string& workload,
                                               const std::set<std::string>& shared) {
  std::unique_lock lock(mutex_);
  // A tenant can make up names without end.
  std::pair key(workloads_.contains(workload) ? workload : "", shared);
  key.second.erase(key.first);
  if (const auto cached = judges_.find(key); cached != judges_.end()) {
    for (const auto& slot : cached->second.slots) slot->last_use = Clock::now();
    return cached->second.judge;
  }
  const std::shared_ptr<const Slots> all = slots_;
  lock.unlock();
  Slots slots;
  std::ranges::copy_if(*all, std::back_inserter(slots), [&](const auto& slot) {
    return slot->kept->header().workload == key.first;
  });
  std::ranges::copy_if(*all, std::back_inserter(slots), [&](const auto& slot) {
    return key.second.contains(slot->kept->header().workload);
  });
  std::vector<SharedBaseline> files;
  for (const auto& slot : slots) {
    if (!files.emplace_back(open_or_tell(*slot))) return nullptr;
  }
  auto judge = std::make_shared<const Judge>(std::move(files), key.second);
  lock.lock();
  if (all == slots_) judges_[key] = {judge, std::move(slots)};
  return judge;
}

std::optional<Holding> Judges::holder_of(const Digest& module) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Slots> all = slots_;
  Slots open;
  Slots closed;
  for (const auto& slot : *all) {
    if (!slot->file) closed.push_back(slot);
    if (slot->file && slot->file->modules().index_of(module)) open.push_back(slot);
  }
  lock.unlock();
  for (const Slots* slots : {&open, &closed}) {
    for (const auto& slot : *slots) {
      if (slots == &closed && !slot->kept->may_list(module)) continue;
      const auto judge = judge_for(slot->kept->header().workload, {});
      const Listing listing =
          judge ? judge->baselines().look_up(module, nullptr, now()) : Listing();
      if (listing.kind == Listing::Kind::kTrusted)
        return holding_of(*listing.baseline, *listing.record);
    }
  }
  return std::nullopt;
}

bool Judges::is_whole() {
  const std::lock_guard lock(mutex_);
  return std::ranges::none_of(*slots_,
                              [](const auto& slot) { return slot->failed_at.has_value(); });
}

bool Judges::has_generators() {
  const std::lock_guard lock(mutex_);
  return !generators_.empty();
}

bool Judges::is_scanned_generator(const Digest& file) {
  const std::lock_guard lock(mutex_);
  return generators_.contains(file);
}

void Judges::index_closed_baselines() {
  std::unique_lock lock(mutex_);
  KeptBaselines closed;
  for (const auto& slot : *slots_) {
    if (!slot->file) closed.push_back(slot->kept);
  }
  lock.unlock();
  for (const auto& baseline : closed) baseline->index_modules();
}

void Judges::close_idle_baselines() {
  std::vector<SharedBaseline> closed;  // Freed without the lock.
  const std::lock_guard lock(mutex_);
  uint64_t size = open_size();
  for (const auto& slot : *slots_) {
    if (size <= kAlwaysOpenBytes) break;
    if (!slot->file || Clock::now() < slot->last_use + kIdleLimit) continue;
    size -= closed.emplace_back(std::move(slot->file))->size();
    std::erase_if(judges_, [&](const auto& cached) {
      return std::ranges::count(cached.second.slots, slot) != 0;
    });
  }
}

}  // namespace cuwarden
