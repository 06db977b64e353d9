#include "scan/archive_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>

#include "base/text.h"

namespace cuwarden {
namespace {

// Real packages and layers unpack to less than ten times their size; a bomb to a thousand and more.
constexpr uint64_t kAlwaysAllowed = 256 << 20;
constexpr uint64_t kMaxRatio = 250;
constexpr uint64_t kMaxMembers = 5'000'000;
constexpr size_t kMaxNameSize = 4096;
// Longer holes in sparse files are cut to this. No module has such a run of zeros.
constexpr uint64_t kMaxHole = 64 << 20;
constexpr size_t kBlockSize = 256 << 10;

std::string text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

Member::Kind kind_of(archive_entry* entry) {
  if (archive_entry_hardlink(entry) != nullptr) return Member::Kind::kHardLink;
  switch (archive_entry_filetype(entry)) {
    case AE_IFREG:
      return Member::Kind::kFile;
    case AE_IFDIR:
      return Member::Kind::kFolder;
    case AE_IFLNK:
      return Member::Kind::kSymbolicLink;
    default:
      return Member::Kind::kSpecial;
  }
}

}  // namespace

void decode_names_as_utf8() {
  // Without this locale a member can lose its name, but is still scanned.
  (void)setlocale(LC_CTYPE, "C.UTF-8");
}

ArchiveReader::ArchiveReader(const ArchiveReader* outer)
    : handle_(archive_read_new()), outermost_(outer != nullptr ? outer->outermost_ : this) {
  if (handle_ == nullptr) throw std::bad_alloc();
  // Only what is built in: for other filters libarchive would run a program.
  archive_read_support_filter_gzip(handle_);
  archive_read_support_filter_bzip2(handle_);
  archive_read_support_filter_xz(handle_);
  archive_read_support_filter_zstd(handle_);
  archive_read_support_format_tar(handle_);
  archive_read_support_format_zip(handle_);
  archive_read_support_format_raw(handle_);
  archive_read_support_format_empty(handle_);
  // Otherwise members named "._*", and any after the first end mark, would go unseen.
  archive_read_set_options(handle_, "!mac-ext,tar:read_concatenated_archives");
}

ArchiveReader::~ArchiveReader() {
  archive_read_free(handle_);
}

Result<std::unique_ptr<ArchiveReader>> ArchiveReader::from_memory(Bytes bytes,
                                                                  const ArchiveReader* outer) {
  std::unique_ptr<ArchiveReader> reader(new ArchiveReader(outer));
  if (archive_read_open_memory2(reader->handle_, bytes.data(), bytes.size(), kBlockSize) !=
      ARCHIVE_OK) {
    return reader->last_error();
  }
  return reader;
}

Result<std::unique_ptr<ArchiveReader>> ArchiveReader::from_stream(Source source,
                                                                  const ArchiveReader* outer) {
  std::unique_ptr<ArchiveReader> reader(new ArchiveReader(outer));
  reader->source_ = std::move(source);
  reader->block_.resize(kBlockSize);
  if (archive_read_open(reader->handle_, reader.get(), nullptr, refill, nullptr) != ARCHIVE_OK) {
    return reader->last_error();
  }
  return reader;
}

ssize_t ArchiveReader::refill(archive* /*handle*/, void* self, const void** block) {
  auto& reader = *static_cast<ArchiveReader*>(self);
  const auto count = reader.source_(reader.block_.data(), reader.block_.size());
  if (!count) reader.source_error_ = count.error().message;
  *block = reader.block_.data();
  return count ? static_cast<ssize_t>(*count) : ARCHIVE_FATAL;
}

Result<std::optional<Member>> ArchiveReader::next() {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(handle_, &entry);
  if (status == ARCHIVE_EOF) return std::optional<Member>();
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return last_error();
  if (++outermost_->members_ > kMaxMembers)
    return fail("it has more than the limit of {} members", kMaxMembers);

  Member member;
  position_ = {};
  if (archive_format(handle_) == ARCHIVE_FORMAT_RAW) return std::optional(member);
  member.kind = kind_of(entry);
  member.name = text_or_empty(archive_entry_pathname(entry));
  if (member.name.empty()) member.name = "(a name that cannot be decoded)";
  member.target =
      text_or_empty(member.kind == Member::Kind::kHardLink ? archive_entry_hardlink(entry)
                                                           : archive_entry_symlink(entry));
  if (member.name.size() > kMaxNameSize || member.target.size() > kMaxNameSize) {
    return fail("a member's name is longer than the limit of {} bytes", kMaxNameSize);
  }
  if (archive_entry_size_is_set(entry) != 0) member.size = archive_entry_size(entry);
  if (archive_format(handle_) == ARCHIVE_FORMAT_ZIP && member.kind != Member::Kind::kFile) {
    member.hides_data = member.kind == Member::Kind::kSymbolicLink
                            ? printable(member.target) != member.target
                            : member.size.value_or(0) != 0;
  }
  TRY(count_unpacked(kArchiveHeadSize + member.name.size() + member.target.size()));
  return std::optional(member);
}

bool ArchiveReader::is_compressed() const {
  return archive_filter_count(handle_) > 1;
}

Result<size_t> ArchiveReader::read(char* into, size_t size) {
  size_t filled = 0;
  while (filled < size) {
    if (position_.hole == 0 && position_.block.empty()) {
      if (position_.ended) break;
      TRY(next_block());
    }
    const size_t zeros = std::min(position_.hole, size - filled);
    std::fill_n(into + filled, zeros, '\0');
    position_.hole -= zeros;
    filled += zeros;
    const size_t copied = position_.block.copy(into + filled, size - filled);
    position_.block.remove_prefix(copied);
    filled += copied;
  }
  return filled;
}

Status ArchiveReader::next_block() {
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t start = 0;
  const int status = archive_read_data_block(handle_, &block, &size, &start);
  if (status != ARCHIVE_OK && status != ARCHIVE_EOF) return last_error();
  position_.ended = status == ARCHIVE_EOF;
  const uint64_t offset = std::max<uint64_t>(std::max<la_int64_t>(start, 0), position_.offset);
  position_.hole = std::min(offset - position_.offset, kMaxHole);
  position_.block = position_.ended ? Bytes() : Bytes(static_cast<const char*>(block), size);
  position_.offset = offset + position_.block.size();
  return count_unpacked(position_.hole + position_.block.size());
}

Status ArchiveReader::count_unpacked(uint64_t size) {
  outermost_->unpacked_ += size;
  const auto consumed = static_cast<uint64_t>(archive_filter_bytes(outermost_->handle_, -1));
  if (outermost_->unpacked_ > kAlwaysAllowed + kMaxRatio * consumed) {
    return fail("it unpacks to more than {} times its size, as an archive bomb does", kMaxRatio);
  }
  return Ok{};
}

Error ArchiveReader::last_error() const {
  if (!source_error_.empty()) return Error{source_error_};
  const std::string reason = text_or_empty(archive_error_string(handle_));
  return fail("the archive is damaged or not supported ({})",
              reason.empty() ? "it ends early" : reason);
}

}  // namespace cuwarden
