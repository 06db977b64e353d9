#include "gpucode/ptx_splitter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/bytes.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr std::string_view kVersion = ".version";
// All that ptxas skips between statements.
constexpr std::string_view kSpace = " \t\r\n\f\x1A";
constexpr std::string_view kBlank = " \t";

// These end with their operands, and not with a semicolon.
constexpr std::array<std::string_view, 4> kUnterminated = {kVersion, ".target", ".address_size",
                                                           ".file"};
constexpr std::array<std::string_view, 15> kDeclarations = {
    ".visible", ".extern", ".weak",  ".common", ".entry", ".func",   ".global", ".const",
    ".shared",  ".local",  ".param", ".tex",    ".alias", ".pragma", ".section"};

template <class Words>
bool is_among(const Words& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool is_space(char c) {
  return kSpace.find(c) != std::string_view::npos;
}

// ptxas refuses any other printable character between statements. What starts with one of these may
// be a statement, or white space, that only some version of it knows.
bool may_start_statement(char c) {
  return c < ' ' || c > '~' || std::string_view(".#@\\").find(c) != std::string_view::npos;
}

bool has_declaration(std::string_view text) {
  for (size_t at = text.find('.'); at != std::string_view::npos; at = text.find('.', at + 1)) {
    const std::string_view::const_iterator start = text.begin() + at;
    if (is_among(kDeclarations, std::string_view(start, std::find_if_not(start + 1, text.end(),
                                                                         is_word_character))))
      return true;
  }
  return false;
}

}  // namespace

PtxSplitter::PtxSplitter(std::string_view data)
    : data_(data), last_comment_close_(data.rfind("*/")) {}

bool PtxSplitter::has(size_t at, std::string_view prefix) const {
  return data_.substr(at).starts_with(prefix);
}

bool PtxSplitter::opens_text(size_t version) const {
  if (!has(version, kVersion)) return false;
  const size_t end = version + kVersion.size();
  if (!has(end, " ") && !has(end, "\t")) return false;
  const size_t number = after_space(end);
  return number != data_.size() &&
         (is_digit(data_[number]) || has(number, "/*") || has(number, "//"));
}

size_t PtxSplitter::text_start(size_t earliest, size_t version) const {
  const PtxSplitter before(data_.substr(earliest, version - earliest));
  size_t start = 0;
  while (true) {
    const size_t stop = before.after_space_and_comments(start);
    if (earliest + stop == version) return earliest + start;
    // Data that happens to be text comes first.
    start = stop + 1;
    while (earliest + start < version && !before.has(start, "//") && !before.has(start, "#line"))
      ++start;
  }
}

size_t PtxSplitter::text_end(size_t version) const {
  size_t end = after_statement(version);
  if (end == version) return next_text(version + 1);
  size_t next = after_space_and_comments(end);
  while (next != data_.size()) {
    if (opens_text(next)) return end_before_text(end);
    const size_t after = has(next, kVersion) ? next : after_statement(next);
    if (after == next) {
      if (!may_start_statement(data_[next])) return end_before_data(end);
      const size_t limit = next_text(next);
      return has_declaration(data_.substr(next, limit - next)) ? limit : end_before_data(end);
    }
    end = after;
    next = after_space_and_comments(end);
  }
  return next;
}

// Comments on lines of their own are the next text's header.
size_t PtxSplitter::end_before_text(size_t last_statement_end) const {
  const size_t next = data_.find_first_not_of(kBlank, last_statement_end);
  const bool has_own_comment = next != last_statement_end && after_comment(next) != next;
  return after_line_ends(has_own_comment ? after_comment(next) : last_statement_end);
}

size_t PtxSplitter::end_before_data(size_t last_statement_end) const {
  size_t end = last_statement_end;
  while (true) {
    const size_t next = after_space(end);
    if (after_comment(next) == next) break;
    end = after_comment(next);
  }
  end = after_line_ends(end);
  // A message may start with one blank. More are the indent of the quote that closes a raw string.
  const size_t blanks_end = std::min(data_.find_first_not_of(kBlank, end), data_.size());
  return blanks_end - end > 1 ? blanks_end : end;
}

size_t PtxSplitter::next_text(size_t from) const {
  size_t at = search(data_, kVersion, from);
  while (at != Bytes::npos && !opens_text(at)) at = search(data_, kVersion, at + 1);
  return std::min(at, data_.size());
}

// Blanks after the last line's end belong to what follows.
size_t PtxSplitter::after_line_ends(size_t at) const {
  const std::string_view space = data_.substr(at, data_.find_first_not_of(" \t\r\n", at) - at);
  const size_t last = space.rfind('\n');
  return last == std::string_view::npos ? at : at + last + 1;
}

size_t PtxSplitter::after_space(size_t at) const {
  return std::min(data_.find_first_not_of(kSpace, at), data_.size());
}

// Line markers, as in `#line 3 "a.cu"` or `# 3 "a.cu"`, count as comments.
size_t PtxSplitter::after_comment(size_t at) const {
  if (has(at, "/*")) {
    const bool is_closed =
        last_comment_close_ != std::string_view::npos && last_comment_close_ >= at + 2;
    return is_closed ? data_.find("*/", at + 2) + 2 : at;
  }
  if (has(at, "#")) {
    const size_t number = data_.find_first_not_of(kBlank, at + (has(at, "#line") ? 5 : 1));
    if (number == std::string_view::npos || !is_digit(data_[number])) return at;
    const size_t name = data_.find_first_not_of(kBlank, after_word(number));
    if (name == std::string_view::npos || (data_[name] != '"' && !is_space(data_[name]))) return at;
  } else if (!has(at, "//")) {
    return at;
  }
  const size_t end = data_.find('\n', at);
  return end == std::string_view::npos ? data_.size() : end + 1;
}

size_t PtxSplitter::after_space_and_comments(size_t at) const {
  while (true) {
    at = after_space(at);
    const size_t after = after_comment(at);
    if (after == at) return at;
    at = after;
  }
}

size_t PtxSplitter::after_string(size_t at) const {
  if (!has(at, "\"")) return at;
  const size_t close = data_.find_first_of("\"\n", at + 1);
  return close != std::string_view::npos && data_[close] == '"' ? close + 1 : at;
}

// A directive, a name, or a number such as 8.7.
size_t PtxSplitter::after_word(size_t at) const {
  if (has(at, ".")) ++at;
  for (; at < data_.size(); ++at) {
    const bool is_point = data_[at] == '.' && at + 1 < data_.size() && is_digit(data_[at + 1]);
    if (!is_point && !is_word_character(data_[at])) break;
  }
  return at;
}

// As in `sm_90, debug` or `1 "a.cu", 1700000000, 512`.
size_t PtxSplitter::after_operands(size_t at) const {
  size_t end = at;
  for (size_t next = after_space(at); next != data_.size();) {
    const size_t after = is_word_character(data_[next]) ? after_word(next) : after_string(next);
    if (after == next) break;
    const bool may_have_path = end == at && is_digit(data_[next]);
    end = after;
    next = after_space(end);
    if (has(next, ",")) {
      next = after_space(next + 1);
    } else if (!may_have_path || !has(next, "\"")) {
      break;
    }
  }
  return end;
}

// It ends with a semicolon, or with the closing brace of a body or a section. One that does not end
// takes all up to the next text, so that the reader sees that it is cut short.
size_t PtxSplitter::after_declaration(size_t at) const {
  size_t depth = 0;
  bool has_initialiser = false;
  bool is_in_pragma = false;  // One may stand between a kernel's name and its body.
  for (size_t i = at; i < data_.size();) {
    const char c = data_[i];
    if (c == '/' || c == '#' || c == '"') {
      i = std::max(i + 1, c == '"' ? after_string(i) : after_comment(i));
      continue;
    }
    if (c == '.' && opens_text(i)) return i;
    if (depth == 0) {
      if (c == ';' && !std::exchange(is_in_pragma, false)) return i + 1;
      has_initialiser = has_initialiser || c == '=';
      is_in_pragma = is_in_pragma || (i != at && has(i, ".pragma"));
    }
    if (c == '{') ++depth;
    if (c == '}' && depth != 0) {
      --depth;
      if (depth == 0 && !has_initialiser) return i + 1;
    }
    ++i;
  }
  return data_.size();
}

size_t PtxSplitter::after_statement(size_t at) const {
  const size_t word_end = after_word(at);
  const std::string_view word = data_.substr(at, word_end - at);
  if (is_among(kDeclarations, word)) return after_declaration(at);
  if (!is_among(kUnterminated, word)) return at;
  const size_t end = after_operands(word_end);
  // Without its path, it is a message that starts like the directive.
  const bool lacks_path =
      word == ".file" && data_.substr(at, end - at).find('"') == std::string_view::npos;
  return end == word_end || lacks_path ? at : end;
}

}  // namespace cuwarden
