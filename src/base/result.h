#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>
#include <variant>

namespace cuwarden {

// One line for people: what went wrong and, where it helps, what to do next.
struct Error {
  std::string message;
  int number = 0;  // The nearest errno, where a caller may have to tell causes apart.
};

template <class... Args>
Error fail(fmt::format_string<Args...> format, Args&&... args) {
  return Error{fmt::format(format, std::forward<Args>(args)...)};
}

struct Ok {};

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

  // Says what the error is about, as in "FILE: message".
  Result about(std::string_view subject) && {
    if (*this) return std::move(*this);
    return Error{fmt::format("{}: {}", subject, error().message), error().number};
  }

 private:
  std::variant<T, Error> state_;
};

using Status = Result<Ok>;

}  // namespace cuwarden

// Yields the value of a Result, or returns its error from the calling function.
#define TRY(...) TRY_AS(TRY_NAME(__COUNTER__), __VA_ARGS__)
#define TRY_NAME(number) TRY_JOIN(tried, number)
#define TRY_JOIN(left, right) left##right
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here
#define TRY_AS(name, ...)           \
  ({                                \
    auto name = (__VA_ARGS__);      \
    if (!name) return name.error(); \
    std::move(*name);               \
  })
// NOLINTEND(bugprone-macro-parentheses)
