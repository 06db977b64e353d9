#include "sensor/inprocess/library/system.h"

#include <array>

namespace cuwarden::sensor {
namespace {

// The kernel copies the new mask in before it rejects the operation. So this changes nothing, and
// unlike process_vm_readv no seccomp profile forbids it.
bool is_page_readable(uintptr_t page) {
  constexpr int kNoSuchOperation = -1;
  return page != 0 && call(SYS_rt_sigprocmask, kNoSuchOperation, page, 0, 8) != -EFAULT;
}

}  // namespace

size_t readable_bytes(const void* start, size_t wanted) {
  const uintptr_t first = address_of(start);
  size_t readable = 0;
  while (readable < wanted) {
    const uintptr_t page = (first + readable) & ~(kPageSize - 1);
    if (!is_page_readable(page)) return readable;
    readable = page + kPageSize - first;
  }
  return wanted;
}

std::string_view readable_string(const char* start, size_t limit) {
  for (size_t size = 0; size < limit; ++size) {
    const bool new_page = size == 0 || (address_of(start) + size) % kPageSize == 0;
    if (new_page && readable_bytes(pointer_to<char>(address_of(start) + size), 1) == 0) break;
    if (start[size] == '\0') return {start, size};  // NOLINT(clang-analyzer-core.NullDereference)
  }
  return {};
}

TextBuilder& TextBuilder::operator<<(std::string_view text) {
  for (const char c : text) {
    if (size_ + 1 < capacity_) start_[size_++] = c;
  }
  start_[size_] = '\0';
  return *this;
}

TextBuilder& TextBuilder::operator<<(uint64_t number) {
  std::array<char, 20> digits{};
  size_t first = digits.size();
  do {
    digits[--first] = static_cast<char>('0' + number % 10);
    number /= 10;
  } while (number != 0);
  return *this << std::string_view(digits.data() + first, digits.size() - first);
}

}  // namespace cuwarden::sensor
