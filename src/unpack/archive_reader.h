#pragma once

#include "unpack/budget.h"
#include "unpack/input.h"
#include "unpack/libarchive.h"
#include "unpack/member.h"

namespace cuwarden {

// Reads the archive or the compressed data that an input starts with. Formats that need to seek
// work only if the input is held to its end.
class ArchiveReader {
 public:
  ArchiveReader(ArchiveHandle handle, Input& input, UnpackBudget& budget);
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;

  Result<std::optional<Member>> next();
  // The bytes of the member that `next` gave, to be read to their end before `next` is called
  // again. If they are stored as they are in memory, they are not copied.
  Result<Input> open_member();
  // After an error: whether it concerns only the current member.
  bool can_go_on() const { return can_go_on_; }

  int family() const { return family_of(handle_.get()); }
  // How far into the input's file it has read.
  uint64_t position() const;
  // Leaves the input at the first byte that is not the archive's.
  void finish();

 private:
  Status open();
  Result<size_t> read(char* into, size_t size);
  Status next_block();
  Error failure(int status);
  static la_ssize_t refill(archive* handle, void* self, const void** block);

  ArchiveHandle handle_;
  Input& input_;
  UnpackBudget& budget_;
  const uint64_t start_;
  const bool is_in_memory_;
  uint64_t handed_over_;  // The end of what libarchive has been given of a stream.
  uint64_t furthest_;
  std::optional<Error> input_failure_;
  bool is_open_ = false;
  bool has_ended_ = false;
  bool can_go_on_ = false;
  struct Data {
    std::optional<uint64_t> size;
    bool is_encrypted = false;
    uint64_t offset = 0;  // Of the end of `block`.
    uint64_t hole = 0;    // Zeros that come before `block`.
    Bytes block;
    bool is_stored = false;  // Whether `block` is all of it, and lies in the input.
    bool has_ended = false;
  } data_;
};

}  // namespace cuwarden
