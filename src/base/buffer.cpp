#include "base/buffer.h"

#include <sys/mman.h>

namespace cuwarden {

Buffer::~Buffer() {
  if (data_ != nullptr) munmap(data_, capacity_);
}

Status Buffer::resize(size_t size) {
  if (size > capacity_) {
    void* grown = data_ == nullptr ? mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                   : mremap(data_, capacity_, size, MREMAP_MAYMOVE);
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
