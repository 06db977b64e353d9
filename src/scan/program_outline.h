#pragma once

#include "base/buffer.h"
#include "gpucode/embedded.h"

namespace cuwarden {

// What is kept of a large program while it passes through a window: its two ends, its table of
// sections and its dynamic segment, which is where linkers and patchelf leave what HostElf reads.
class ProgramOutline {
 public:
  // For a file that is no program, it keeps nothing.
  static Result<ProgramOutline> of(Bytes start);

  // `bytes` lie at `offset`, and `modules` count from there.
  void add(uint64_t offset, Bytes bytes, const std::vector<FileRange>& modules);

  // The program, with zeros for all that was not kept.
  Bytes bytes() const { return kept_.bytes(); }
  // As `for_each_damaged_fatbin` finds them, in a file that turned out to have `size` bytes.
  std::vector<EmbeddedModule> damaged_fatbins(uint64_t size) const;

 private:
  void note_gap(uint64_t offset, Bytes gap);

  Buffer kept_;
  std::vector<FileRange> wanted_;
  std::vector<FileRange> other_data_;  // What is neither a module nor padding.
};

}  // namespace cuwarden
