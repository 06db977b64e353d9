#include "sensor/inprocess/remote_memory.h"

#include <sys/uio.h>

namespace cuwarden {
namespace {

// Small enough to stay in the processor's cache between the copy and the hash.
constexpr size_t kChunkSize = 64 << 10;
constexpr size_t kChunksAhead = 32;
// Below this, waking a thread costs more than it saves.
constexpr size_t kFewChunks = 3;

}  // namespace

RemoteMemory::~RemoteMemory() {
  if (!helper_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  helper_.join();
}

bool RemoteMemory::read(char* into, uint64_t address, size_t size) const {
  const iovec local{into, size};
  const iovec remote{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return size == 0 ||
         process_vm_readv(pid_, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

std::optional<Digest> RemoteMemory::hash(uint64_t address, uint64_t size) {
  if (!chunks_.resize(kChunkSize * kChunksAhead)) return std::nullopt;
  const size_t count = (size + kChunkSize - 1) / kChunkSize;
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return job_.in_flight == SIZE_MAX; });
    job_ = {address, size, count};
  }
  if (count > kFewChunks) start_helper();
  Sha256 hash;
  for (size_t chunk = 0; chunk < count; ++chunk) {
    if (!take(chunk)) return std::nullopt;
    hash.add({place_of(chunk), size_of(chunk)});
  }
  return hash.digest();
}

void RemoteMemory::start_helper() {
  try {
    if (!helper_.joinable()) helper_ = std::thread([this] { fetch_ahead(); });
  } catch (const std::system_error&) {
    // `take` then does all the fetching.
  }
}

void RemoteMemory::fetch_ahead() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] {
      return stopping_ ||
             (!job_.failed && job_.claimed < std::min(job_.count, job_.hashing + kChunksAhead));
    });
    if (stopping_) return;
    const size_t chunk = job_.in_flight = job_.claimed++;
    lock.unlock();
    const bool fetched = fetch(chunk);
    lock.lock();
    job_.failed = job_.failed || !fetched;
    job_.in_flight = SIZE_MAX;
    changed_.notify_all();
  }
}

// Chunks are taken in order. One that the helper has not got to is fetched here, so a helper that
// is slow to wake costs nothing.
bool RemoteMemory::take(size_t chunk) {
  std::unique_lock lock(mutex_);
  job_.hashing = chunk;
  if (job_.count > kFewChunks && chunk % (kChunksAhead / 2) == 0) changed_.notify_all();
  if (job_.claimed == chunk) {
    ++job_.claimed;
    lock.unlock();
    const bool fetched = fetch(chunk);
    lock.lock();
    job_.failed = job_.failed || !fetched;
  }
  changed_.wait(lock, [&] { return job_.in_flight != chunk; });
  return !job_.failed;
}

bool RemoteMemory::fetch(size_t chunk) {
  return read(place_of(chunk), job_.address + chunk * kChunkSize, size_of(chunk));
}

char* RemoteMemory::place_of(size_t chunk) {
  return chunks_.data() + chunk % kChunksAhead * kChunkSize;
}

size_t RemoteMemory::size_of(size_t chunk) const {
  return std::min(kChunkSize, job_.size - chunk * kChunkSize);
}

}  // namespace cuwarden
