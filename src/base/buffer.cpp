#include "base/buffer.h"

#include <sys/mman.h>

#include <cstring>

namespace cuwarden {
namespace {

void* map_anew(size_t size) {
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void* grow(void* data, size_t capacity, size_t size) {
#ifdef __SANITIZE_THREAD__
  // TSan does not see mremap, and takes the next user of an address for a race.
  void* grown = map_anew(size);
  if (grown == MAP_FAILED) return grown;
  std::memcpy(grown, data, capacity);
  munmap(data, capacity);
  return grown;
#else
  return mremap(data, capacity, size, MREMAP_MAYMOVE);
#endif
}

}  // namespace

Buffer::~Buffer() {
  if (data_ != nullptr) munmap(data_, capacity_);
}

Status Buffer::resize(size_t size) {
  if (size > capacity_) {
    void* grown = data_ == nullptr ? map_anew(size) : grow(data_, capacity_, size);
    if (grown == MAP_FAILED) return fail("there is no memory for {} bytes", size);
    // Faulting in small pages costs about half as much as hashing them.
    madvise(grown, size, MADV_HUGEPAGE);
    data_ = static_cast<char*>(grown);
    capacity_ = size;
  }
  size_ = size;
  return Ok{};
}

}  // namespace cuwarden
