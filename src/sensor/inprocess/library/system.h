#pragma once

// The library runs inside other people's programs, so it has no C library of its own: it leaves
// errno alone, takes no lock of theirs, allocates nothing, and works with any version of glibc.

#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string_view>

#if !defined(__x86_64__)
#error "The in-process sensor has system calls for x86-64 only."
#endif

#include "platform/processor.h"

namespace cuwarden::sensor {

inline long raw_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                     long f = 0) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

// A system call. Errors come back as -errno.
template <class... Args>
long call(long number, Args... args) {
  return raw_call(number, (long)args...);
}

template <class T>
T* pointer_to(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
uintptr_t address_of(T* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

inline int32_t own_pid() {
  return static_cast<int32_t>(call(SYS_getpid));
}

// How many of the `wanted` bytes at `start` can be read without a fault.
size_t readable_bytes(const void* start, size_t wanted);

// The string at `start`, if it can be read and ends within `limit` bytes. Else its data() is null.
std::string_view readable_string(const char* start, size_t limit);

// string_view's own substr would need exceptions.
inline std::string_view after(std::string_view text, size_t count) {
  text.remove_prefix(count < text.size() ? count : text.size());
  return text;
}

// Takes the text up to the next `separator` off `list`.
inline std::string_view take_item(std::string_view& list, char separator) {
  const size_t end = list.find(separator);
  const std::string_view item(list.data(), end == std::string_view::npos ? list.size() : end);
  list = after(list, item.size() + 1);
  return item;
}

// Builds a C string in memory that the caller has. What does not fit is cut off.
class TextBuilder {
 public:
  TextBuilder(char* start, size_t capacity) : start_(start), capacity_(capacity) { *start = '\0'; }

  TextBuilder& operator<<(std::string_view text);
  TextBuilder& operator<<(uint64_t number);

  char* c_str() const { return start_; }
  std::string_view view() const { return {start_, size_}; }

 private:
  char* start_;
  size_t capacity_;
  size_t size_ = 0;
};

}  // namespace cuwarden::sensor
