#include "sensor/inprocess/remote_memory.h"

#include <sys/uio.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace cuwarden {
namespace {

// Small enough to stay in the processor's cache between the copy and the hash.
constexpr size_t kChunkSize = 128 << 10;
constexpr size_t kChunksAhead = 16;
// Below this, starting a thread costs more than it saves.
constexpr size_t kFewChunks = 12;

// Copying costs a third of what hashing does. The caller's core is idle meanwhile, so a second
// thread fetches the chunks after the first while this one hashes.
class ReadAhead {
 public:
  using Fetch = std::function<bool(size_t chunk)>;

  ReadAhead(size_t count, Fetch fetch) : fetch_(std::move(fetch)) {
    try {
      if (count > kFewChunks) thread_ = std::thread([this, count] { run(count); });
    } catch (const std::system_error&) {
      // `take` then does the fetching.
    }
  }
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() {
    if (!thread_.joinable()) return;
    stop();
    thread_.join();
  }

  // Chunks are taken in order, and taking one gives up those before it.
  bool take(size_t chunk) {
    if (chunk == 0 || !thread_.joinable()) return fetch_(chunk);
    std::unique_lock lock(mutex_);
    in_use_ = chunk;
    if (chunk % (kChunksAhead / 2) == 0) changed_.notify_all();
    changed_.wait(lock, [&] { return fetched_ > chunk || stopped_; });
    return fetched_ > chunk;
  }

 private:
  void run(size_t count) {
    for (size_t chunk = 1; chunk < count; ++chunk) {
      if (!fetch_(chunk)) return stop();
      std::unique_lock lock(mutex_);
      fetched_ = chunk + 1;
      changed_.notify_all();
      changed_.wait(lock, [&] { return fetched_ < in_use_ + kChunksAhead || stopped_; });
      if (stopped_) return;
    }
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  Fetch fetch_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t fetched_ = 1;
  size_t in_use_ = 0;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace

bool RemoteMemory::read(char* into, uint64_t address, size_t size) const {
  const iovec local{into, size};
  const iovec remote{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return size == 0 ||
         process_vm_readv(pid_, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

std::optional<Digest> RemoteMemory::hash(uint64_t address, uint64_t size) {
  if (!chunks_.resize(kChunkSize * kChunksAhead)) return std::nullopt;
  const size_t count = (size + kChunkSize - 1) / kChunkSize;
  const auto place = [&](size_t chunk) {
    return chunks_.data() + chunk % kChunksAhead * kChunkSize;
  };
  const auto size_of = [&](size_t chunk) {
    return std::min(kChunkSize, size - chunk * kChunkSize);
  };
  ReadAhead ahead(count, [&](size_t chunk) {
    return read(place(chunk), address + chunk * kChunkSize, size_of(chunk));
  });
  Sha256 hash;
  for (size_t chunk = 0; chunk < count; ++chunk) {
    if (!ahead.take(chunk)) return std::nullopt;
    hash.add({place(chunk), size_of(chunk)});
  }
  return hash.digest();
}

}  // namespace cuwarden
