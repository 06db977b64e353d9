#pragma once

#include <string_view>

namespace cuwarden {

// Finds where PTX texts start and end among other data. A program need not end a text with a NUL:
// Rust's include_str! puts it straight before the next text or message, and a copy is loaded.
class PtxSplitter {
 public:
  // `data` holds no NUL. All positions are offsets into it.
  explicit PtxSplitter(std::string_view data = {});

  // Whether the ".version" at this position is the directive that opens a text.
  bool opens_text(size_t version) const;

  // Where the comments that lead up to `version` start, at `earliest` or later.
  size_t text_start(size_t earliest, size_t version) const;

  // Where the text that `version` opens ends. That is before the next text's comments, or before
  // something that NVIDIA's compiler would refuse. Code that it might accept is never cut off.
  size_t text_end(size_t version) const;

  size_t after_space_and_comments(size_t at) const;

 private:
  // Each of these returns the position after what it names, or `at` if that does not stand there.
  size_t after_space(size_t at) const;
  size_t after_comment(size_t at) const;

  size_t after_string(size_t at) const;
  size_t after_word(size_t at) const;
  size_t after_operands(size_t at) const;
  size_t after_declaration(size_t at) const;
  size_t after_statement(size_t at) const;
  size_t after_line_ends(size_t at) const;

  size_t next_text(size_t from) const;
  size_t end_before_text(size_t last_statement_end) const;
  size_t end_before_data(size_t last_statement_end) const;
  bool has(size_t at, std::string_view prefix) const;

  std::string_view data_;
  size_t last_comment_close_;  // Spares each unclosed "/*" a search to the end.
};

}  // namespace cuwarden
