#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/result.h"

struct archive;

namespace cuwarden {

inline constexpr size_t kArchiveHeadSize = 512;

// libarchive decodes names into the locale's character set. Call this before any thread starts.
void decode_names_as_utf8();

struct Member {
  enum class Kind { kFile, kFolder, kHardLink, kSymbolicLink, kSpecial };

  Kind kind = Kind::kFile;
  std::string name;
  std::string target;
  std::optional<uint64_t> size;
  // A zip file can call a member a folder or a device, and pip will still install its bytes.
  bool hides_data = false;
};

// Reads an archive from front to back with libarchive. Data that is no archive has one member,
// without a name.
class ArchiveReader {
 public:
  // Fills as much of the space as it can, and gives 0 at the end.
  using Source = std::function<Result<size_t>(char* into, size_t size)>;

  // `outer` is the archive that this one lies in, if any.
  static Result<std::unique_ptr<ArchiveReader>> from_memory(Bytes bytes,
                                                            const ArchiveReader* outer);
  static Result<std::unique_ptr<ArchiveReader>> from_stream(Source source,
                                                            const ArchiveReader* outer);

  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;
  ~ArchiveReader();

  Result<std::optional<Member>> next();
  bool is_compressed() const;
  // Reads the current member, as a Source does.
  Result<size_t> read(char* into, size_t size);

 private:
  explicit ArchiveReader(const ArchiveReader* outer);

  Error last_error() const;
  Status next_block();
  Status count_unpacked(uint64_t size);
  static ssize_t refill(archive* handle, void* self, const void** block);

  archive* handle_;
  const ArchiveReader* outermost_;
  Source source_;
  struct Position {
    uint64_t offset = 0;  // Of the end of `block`.
    uint64_t hole = 0;    // Zeros that come before `block`.
    Bytes block;
    bool ended = false;
  } position_;
  std::string block_;
  std::string source_error_;
  mutable uint64_t unpacked_ = 0;  // In the outermost: by it and all that are nested in it.
  mutable uint64_t members_ = 0;
};

}  // namespace cuwarden
