#include "pipeline/contents.h"

namespace cuwarden {
namespace {

// A job that makes new modules without end must not make this process grow without end.
constexpr size_t kMaxGenerationBytes = 32 << 20;
constexpr size_t kEntrySize = 512;
constexpr size_t kSizeClasses = 3;
constexpr size_t kLargestSmall = 1 << 20;
constexpr size_t kLargestMiddling = 16 << 20;
// The largest real module takes a few seconds.
constexpr std::chrono::seconds kWorkerTimeLimit(60);
// Mild, or a busy machine would push a search past the time limit.
constexpr int kNicenessOfLongSearches = 3;

size_t size_of(const Result<ModuleRecord>& contents) {
  if (!contents) return 0;
  size_t size = 0;
  for (const std::string& name : contents->detail.names) size += sizeof(std::string) + name.size();
  for (const MiningTrait& trait : contents->traits)
    size += sizeof trait + trait.kernel.size() + trait.sign.size();
  for (const ImageDetail& image : contents->detail.images) {
    size += sizeof(ImageIdentity) + image.kernels.size() * sizeof(KernelRecord);
  }
  return size;
}

}  // namespace

Status ContentReader::start_workers() {
  for (size_t i = 0; i < readers_.size(); ++i) {
    const bool finds_traits = i >= kSizeClasses;
    const bool is_small = i % kSizeClasses == 0;
    WorkerPool& pool = readers_.at(i).workers.emplace(
        std::string(finds_traits ? kReadWithTraitsJob : kReadJob), kWorkerTimeLimit,
        finds_traits && !is_small ? kNicenessOfLongSearches : 0);
    if (is_small) TRY(pool.warm_up());
  }
  return Ok{};
}

Contents ContentReader::read(const Digest& digest, Traits traits,
                             const std::function<std::optional<Bytes>()>& bytes, Keeping keeping) {
  Cache& cache = keeping == Keeping::kBriefly ? brief_ : lasting_;
  const std::shared_ptr<Entry> entry = entry_for(digest, cache);
  if (entry->has_traits) traits = Traits::kFind;
  Contents& kept = entry->contents.at(static_cast<size_t>(traits));
  std::unique_lock lock(entry->mutexes.at(static_cast<size_t>(traits)));
  if (kept) return kept;
  // Getting the bytes can take long, and others may have theirs at hand.
  lock.unlock();
  const std::optional<Bytes> module = bytes();
  lock.lock();
  if (kept || !module) return kept;
  Contents contents = parse(*module, traits, kept);
  const size_t size = contents ? size_of(*contents) : 0;
  entry->size += size;
  if (kept && *kept && traits == Traits::kFind) entry->has_traits = true;
  ++read_count_;
  const std::lock_guard accounting(mutex_);
  cache.young_bytes += size;
  return contents;
}

Contents ContentReader::parse(Bytes bytes, Traits traits, Contents& kept) {
  const size_t size_class = bytes.size() <= kLargestSmall      ? 0
                            : bytes.size() <= kLargestMiddling ? 1
                                                               : 2;
  Readers& readers = readers_.at(size_class + (traits == Traits::kFind ? kSizeClasses : 0));
  const ByteBudget::Share place = readers.places.take(1);
  if (!readers.workers) return kept = share(read_record(bytes, traits));
  const WorkerPool::Answer answer = readers.workers->ask(bytes);
  // That is the agent's own fault, and no ground for a verdict.
  if (answer.was_never_asked) return nullptr;
  Contents contents = share(answer.reply ? parse_description(*answer.reply) : answer.reply.error());
  if (!answer.is_breakdown) kept = contents;
  return contents;
}

std::shared_ptr<ContentReader::Entry> ContentReader::entry_for(const Digest& digest, Cache& cache) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Entry>* found = cache.entries.find(digest);
  if (cache.entries.is_young(digest)) return *found;
  if (found == nullptr) found = (&cache == &brief_ ? lasting_ : brief_).entries.find(digest);
  std::shared_ptr<Entry> entry = found != nullptr ? *found : std::make_shared<Entry>();
  if (cache.young_bytes > kMaxGenerationBytes) cache.turn_over();
  cache.young_bytes += kEntrySize + entry->size;
  return cache.entries.put(digest, std::move(entry));
}

void ContentReader::age() {
  const std::lock_guard lock(mutex_);
  brief_.turn_over();
}

}  // namespace cuwarden
