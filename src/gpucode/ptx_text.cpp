#include "gpucode/ptx_text.h"

#include <bit>

#include "base/multi_search.h"
#include "base/text.h"
#include "gpucode/bounds.h"
#include "gpucode/ptx_debug.h"

namespace cuwarden {
namespace {

// ptxas also passes over a form feed and DOS's end of file.
constexpr std::string_view kWhiteSpace = " \t\r\n\f\x1A";

// `#line 1 "k.ptx"`, or `# 1 "k.ptx"` as a C preprocessor writes it.
bool starts_with_line_marker(std::string_view text) {
  const auto skip_blanks = [&] {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  };
  if (!consume(text, "#")) return false;
  skip_blanks();
  if (consume(text, "line")) skip_blanks();
  return !text.empty() && is_digit(text.front());
}

bool is_control(uint8_t c) {
  return (c < 0x20 && c != '\t') || c == 0x7F || c == 0xFF;
}

constexpr size_t kBlock = sizeof(__m128i);

// One bit for each byte that needs more than copying: controls but the tab, non-ASCII, and these.
unsigned special_bytes(__m128i block) {
  __m128i special =
      _mm_andnot_si128(bytes_equal(block, '\t'), _mm_cmplt_epi8(block, _mm_set1_epi8(' ')));
#pragma GCC unroll 8
  for (const char c : std::string_view("/\"{}#\\'\x7F")) special |= bytes_equal(block, c);
  return _mm_movemask_epi8(special);
}

// Another lexer could end a comment or a string elsewhere if it has these in it.
bool has_control(std::string_view text) {
  return std::any_of(text.begin(), text.end(), [](char c) { return is_control(c); });
}

class Stripper {
 public:
  explicit Stripper(std::string_view source) : rest_(source) {
    result_.text.resize(source.size() + 1 + kBlock);
    out_ = line_start_ = result_.text.data();
  }

  Result<PtxText> run() && {
    while (copy_plain()) {
      take_special();
      if (out_ == line_start_ && !debug_.is_open()) copy_finished_lines();
      if (braces_.size() + result_.blocks.size() + debug_.label_count() > kMaxPtxItems) {
        return fail("its PTX has more than the limit of {} blocks and debug labels", kMaxPtxItems);
      }
    }
    end_line();
    result_.text.resize(out_ - result_.text.data());
    require(debug_.is_inert_in(result_.text));
    if (truncated_ || (result_.regular && (depth_ != 0 || debug_.is_open()))) {
      return fail("its PTX is cut short, or its braces do not match");
    }
    return std::move(result_);
  }

 private:
  // Copies up to the next special byte, with white space folded, and says whether there is one.
  // A library may hold gigabytes of PTX, so it takes a block at a time.
  bool copy_plain() {
    const char* in = rest_.data();
    const char* const end = in + rest_.size();
    char* out = out_;
    unsigned after_space = out == line_start_ || out[-1] == ' ' ? 1 : 0;
    while (true) {
      __m128i block = _mm_setzero_si128();  // Past the end, NULs stop the copy.
      if (static_cast<size_t>(end - in) >= kBlock) {
        block = load_block(in);
      } else {
        std::memcpy(&block, in, end - in);
      }
      const unsigned special = special_bytes(block);
      block = _mm_max_epu8(block, _mm_set1_epi8(' '));
      const unsigned spaces = _mm_movemask_epi8(bytes_equal(block, ' ')) & ~special;
      const unsigned stops = special | (spaces & (spaces << 1 | after_space)) | 1U << kBlock;
      const int count = __builtin_ctz(stops);
      std::memcpy(out, &block, kBlock);
      in += count;
      out += count;
      if ((special >> count & 1) != 0) break;
      after_space = count == kBlock ? spaces >> (kBlock - 1) : 1;
      in += __builtin_ctz(~(spaces >> count));
    }
    out_ = out;
    rest_.remove_prefix(in - rest_.data());
    return in != end;
  }

  // Copies the lines that need no change, and hold no brace or directive. In a fatbin that is most.
  void copy_finished_lines() {
    const char* const in = rest_.data();
    char* const out = out_;
    size_t finished = 0;
    unsigned after_newline = 1;
    unsigned after_gap = 1;
    for (size_t at = 0; at + kBlock <= rest_.size(); at += kBlock) {
      const __m128i block = load_block(in + at);
      std::memcpy(out + at, &block, kBlock);
      const unsigned newlines = _mm_movemask_epi8(bytes_equal(block, '\n'));
      const unsigned gaps = newlines | _mm_movemask_epi8(bytes_equal(block, ' '));
      const unsigned stops =
          (special_bytes(block) & ~newlines) | _mm_movemask_epi8(bytes_equal(block, '\t')) |
          (gaps & (gaps << 1 | after_gap)) |
          (_mm_movemask_epi8(bytes_equal(block, '.')) & (newlines << 1 | after_newline));
      const unsigned line_ends = newlines & ~stops & (stops - 1);  // Those before the first stop.
      finished = line_ends != 0 ? at + std::bit_width(line_ends) : finished;
      if (stops != 0) break;
      after_newline = newlines >> (kBlock - 1);
      after_gap = gaps >> (kBlock - 1);
    }
    rest_.remove_prefix(finished);
    line_start_ = out_ += finished;
  }

  void take_special() {
    const char c = rest_[0];
    if (c == '\n' || rest_.starts_with("\r\n")) {
      rest_.remove_prefix(c == '\n' ? 1 : 2);
      end_line();
    } else if (rest_.starts_with("//")) {
      skip_line_comment();
    } else if (rest_.starts_with("/*")) {
      skip_block_comment();
    } else if (c == '"') {
      copy_string();
    } else {
      require(c == '/' || c == '{' || c == '}');
      if (c == '{' || c == '}') braces_.push_back(out_ - result_.text.data());
      copy(1);
    }
  }

  void skip_line_comment() {
    std::string_view comment = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(comment.size());
    if (comment.ends_with('\r')) comment.remove_suffix(1);
    require(!has_control(comment) && comment[comment.find_last_not_of(" \t")] != '\\');
  }

  void skip_block_comment() {
    const size_t close = rest_.find("*/", 2);
    const std::string_view comment = rest_.substr(2, close - 2);
    truncated_ = close == std::string_view::npos;
    rest_.remove_prefix(truncated_ ? rest_.size() : close + 2);
    require(comment.find("/*") == std::string_view::npos && !comment.ends_with('/') &&
            comment.find("*\\") == std::string_view::npos &&
            std::none_of(comment.begin(), comment.end(),
                         [](char c) { return is_control(c) && c != '\n' && c != '\r'; }));
    if (out_ != line_start_ && out_[-1] != ' ') *out_++ = ' ';
  }

  void copy_string() {
    const size_t close = rest_.find_first_of("\"\n", 1);
    const bool closed = close != std::string_view::npos && rest_[close] == '"';
    require(closed && rest_[close - 1] != '\\' && !has_control(rest_.substr(0, close)));
    copy(closed ? close + 1 : std::min(close, rest_.size()));
  }

  void copy(size_t size) {
    out_ += rest_.copy(out_, size);
    rest_.remove_prefix(size);
  }

  void end_line() {
    if (out_ != line_start_ && out_[-1] == ' ') --out_;
    const std::string_view line(line_start_, out_ - line_start_);
    if (line.empty() || ((line[0] == '.' || debug_.is_open()) && debug_.drops(line, depth_ == 0))) {
      out_ = line_start_;
    } else {
      for (const size_t at : braces_) count_brace(at);
      *out_++ = '\n';
    }
    braces_.clear();
    line_start_ = out_;
  }

  void count_brace(size_t at) {
    if (result_.text[at] == '{') {
      if (depth_++ == 0) block_open_ = at;
    } else if (--depth_ == 0) {
      result_.blocks.push_back({block_open_, at + 1});
    }
  }

  void require(bool condition) { result_.regular = result_.regular && condition; }

  std::string_view rest_;
  PtxText result_;
  char* out_;
  char* line_start_;
  PtxDebugFilter debug_;
  std::vector<size_t> braces_;  // Those of the current line, outside strings.
  int64_t depth_ = 0;
  size_t block_open_ = 0;
  bool truncated_ = false;
};

}  // namespace

bool starts_like_ptx(std::string_view text) {
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
    const bool block = text.starts_with("/*");
    if (!block && !text.starts_with("//") && !starts_with_line_marker(text)) break;
    const size_t end = block ? text.find("*/", 2) : text.find('\n');
    if (end == std::string_view::npos) return false;
    text.remove_prefix(end + (block ? 2 : 1));
  }
  return text.starts_with(".version ") || text.starts_with(".version\t");
}

Result<PtxText> strip_ptx(std::string_view source) {
  return Stripper(source).run();
}

std::optional<PtxDefinition> last_definition(std::string_view head) {
  if (head.ends_with('=') || head.ends_with("= ") || head.ends_with("=\n")) return std::nullopt;
  for (size_t at = head.rfind('.'); at != std::string_view::npos;
       at = head.substr(0, at).rfind('.')) {
    if (head.substr(at).starts_with(".entry")) return PtxDefinition{at, true};
    if (head.substr(at).starts_with(".func")) return PtxDefinition{at, false};
  }
  return std::nullopt;
}

}  // namespace cuwarden
