#include "gpucode/ptx_debug.h"

#include "base/bytes.h"
#include "base/text.h"

namespace cuwarden {
namespace {

bool is_name_character(char c) {
  return is_word_character(c) || c == '$';
}

template <class Accepts>
std::string_view take_while(std::string_view& text, Accepts accepts) {
  const std::string_view taken =
      text.substr(0, std::find_if_not(text.begin(), text.end(), accepts) - text.begin());
  text.remove_prefix(taken.size());
  return taken;
}

bool take_number(std::string_view& text) {
  return !take_while(text, is_digit).empty();
}

bool take_position(std::string_view& text) {
  return take_number(text) && consume(text, " ") && take_number(text) && consume(text, " ") &&
         take_number(text);
}

// .loc FILE LINE COLUMN[, function_name LABEL[+N], inlined_at FILE LINE COLUMN]
bool is_location(std::string_view line) {
  if (!consume(line, ".loc ") || !take_position(line)) return false;
  if (line.empty()) return true;
  if (!consume(line, ", function_name ") || take_while(line, is_name_character).empty()) {
    return false;
  }
  if (consume(line, "+") && !take_number(line)) return false;
  return consume(line, ", inlined_at ") && take_position(line) && line.empty();
}

// .file N "PATH"[, TIME, SIZE]
bool is_file(std::string_view line) {
  if (!consume(line, ".file ") || !take_number(line) || !consume(line, " \"")) return false;
  take_while(line, [](char c) { return c != '"'; });
  if (!consume(line, "\"")) return false;
  return line.empty() || consists_of(line, "0123456789, ");
}

// .b8, .b16, .b32 or .b64 with numbers, labels and their sums and differences.
bool is_data(std::string_view line) {
  if (!consume(line, ".b8 ") && !consume(line, ".b16 ") && !consume(line, ".b32 ") &&
      !consume(line, ".b64 ")) {
    return false;
  }
  return std::all_of(line.begin(), line.end(), [](char c) {
    return is_name_character(c) || std::string_view(".,+- ").find(c) != std::string_view::npos;
  });
}

}  // namespace

bool PtxDebugFilter::drops(std::string_view line, bool outside_braces) {
  if (state_ == State::kOutside) {
    if (!outside_braces || !consume(line, ".section .debug_")) {
      return is_location(line) || is_file(line);
    }
    take_while(line, is_word_character);
    consume(line, " ");
    state_ = State::kBeforeBrace;
    saw_section_ = true;
  }
  take_section_line(line);
  return true;
}

void PtxDebugFilter::take_section_line(std::string_view line) {
  if (state_ == State::kBeforeBrace && consume(line, "{")) {
    consume(line, " ");
    state_ = State::kInside;
  }
  if (line.empty() || (state_ == State::kInside && is_data(line))) return;
  if (state_ == State::kInside && line == "}") {
    state_ = State::kOutside;
    return;
  }
  const std::string_view label = take_while(line, is_name_character);
  if (state_ == State::kInside && !label.empty() && line == ":") {
    labels_.emplace(label);
    return;
  }
  well_formed_ = false;
  state_ = State::kOutside;
}

bool PtxDebugFilter::is_inert_in(std::string_view kept) const {
  if (!well_formed_ || (saw_section_ && search(kept, ".debug_") != Bytes::npos)) return false;
  std::string name;
  while (!labels_.empty() && !kept.empty()) {
    take_while(kept, [](char c) { return !is_name_character(c); });
    name = take_while(kept, is_name_character);
    if (labels_.contains(name)) return false;
  }
  return true;
}

}  // namespace cuwarden
