#include "gpucode/assert_paths.h"

#include "base/bytes.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxPathSize = 4096;  // PATH_MAX, with the NUL.
// Regular PTX has no control character, so no text can pass for this.
constexpr char kPathMark = '\1';

// Takes a decimal number and the `separator` after it. PTX would read a leading zero as octal.
template <class T>
std::optional<T> take_number(std::string_view& text, std::string_view separator) {
  const std::string_view digits = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), digits.size() + separator.size()));
  if (digits.size() > 1 && digits.front() == '0') return std::nullopt;
  return parse_number<T>(digits);
}

// Of the line `.global .align 1 .b8 assertFile_0[3] = {47, 97};`, all before the bracket.
std::optional<std::string_view> head_of_path_line(std::string_view line) {
  const std::string_view head = line.substr(0, line.find('['));
  std::string_view name = head;
  if (!consume(name, ".global .align 1 .b8 ") || !is_assert_path_name(name) ||
      !line.ends_with("};") || head.size() == line.size()) {
    return std::nullopt;
  }
  std::string_view rest = line.substr(head.size() + 1, line.size() - head.size() - 3);
  const auto size = take_number<size_t>(rest, "] = {");
  if (!size || *size > kMaxPathSize || rest.ends_with(' ')) return std::nullopt;
  std::string object;
  while (!rest.empty()) {
    const auto byte = take_number<uint8_t>(rest, ", ");
    if (!byte || object.size() == *size) return std::nullopt;
    object.push_back(static_cast<char>(*byte));
  }
  // LLVM leaves the last zero to the assembler.
  object.resize(*size);
  return is_assert_path(object) ? std::optional(head) : std::nullopt;
}

}  // namespace

bool is_assert_path_name(std::string_view name) {
  return consume(name, kAssertPathPrefix) && consists_of(name, "0123456789");
}

bool is_assert_path(std::string_view object) {
  return object.size() >= 2 && object.size() <= kMaxPathSize && object.back() == '\0' &&
         std::none_of(object.begin(), object.end() - 1,
                      [](uint8_t c) { return c < ' ' || c == 0x7F; });
}

std::optional<std::string> without_assert_paths(std::string_view declarations) {
  std::string kept;
  size_t done = 0;
  for (size_t at = search(declarations, kAssertPathPrefix); at != Bytes::npos;) {
    const size_t start = declarations.rfind('\n', at) + 1;
    const size_t end = declarations.find('\n', at);
    if (end == Bytes::npos) break;
    if (const auto head = head_of_path_line(declarations.substr(start, end - start))) {
      kept.append(declarations.substr(done, start + head->size() - done)).push_back(kPathMark);
      done = end;
    }
    at = search(declarations, kAssertPathPrefix, end);
  }
  if (done == 0) return std::nullopt;
  return kept.append(declarations.substr(done));
}

}  // namespace cuwarden
