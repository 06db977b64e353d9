#include "unpack/archive_reader.h"

#include <archive_entry.h>

#include "base/text.h"
#include "unpack/watchdog.h"

namespace cuwarden {
namespace {

constexpr size_t kStreamBlockSize = 256 << 10;

std::string text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

Member::Kind kind_of(archive_entry* entry) {
  if (archive_entry_hardlink(entry) != nullptr) return Member::Kind::kHardLink;
  switch (archive_entry_filetype(entry)) {
    case AE_IFDIR:
      return Member::Kind::kFolder;
    case AE_IFLNK:
      return Member::Kind::kSymbolicLink;
    case AE_IFBLK:
    case AE_IFCHR:
    case AE_IFIFO:
    case AE_IFSOCK:
      return Member::Kind::kSpecial;
    default:
      return Member::Kind::kFile;
  }
}

Member member_of(archive_entry* entry, int family) {
  Member member;
  member.kind = kind_of(entry);
  member.name = text_or_empty(archive_entry_pathname(entry));
  if (member.name.empty()) member.name = "(a name that cannot be decoded)";
  member.target =
      text_or_empty(member.kind == Member::Kind::kHardLink ? archive_entry_hardlink(entry)
                                                           : archive_entry_symlink(entry));
  if (archive_entry_size_is_set(entry) != 0) member.size = archive_entry_size(entry);
  member.has_other_names = archive_entry_nlink(entry) > 1;
  if (family == ARCHIVE_FORMAT_ZIP && member.kind != Member::Kind::kFile) {
    member.hides_data = member.kind == Member::Kind::kSymbolicLink
                            ? printable(member.target) != member.target
                            : member.size.value_or(0) != 0;
  }
  return member;
}

bool never_compresses(int family) {
  return family == ARCHIVE_FORMAT_TAR || family == ARCHIVE_FORMAT_CPIO ||
         family == ARCHIVE_FORMAT_AR;
}

// A volume of these cannot be told from an archive that is cut short.
bool comes_in_volumes(int family) {
  return family == ARCHIVE_FORMAT_7ZIP || family == ARCHIVE_FORMAT_RAR ||
         family == ARCHIVE_FORMAT_RAR_V5 || family == ARCHIVE_FORMAT_CAB;
}

bool lies_in(Bytes part, Bytes whole) {
  return std::less_equal()(whole.data(), part.data()) &&
         std::less_equal()(part.data() + part.size(), whole.data() + whole.size());
}

}  // namespace

ArchiveReader::ArchiveReader(ArchiveHandle handle, Input& input, UnpackBudget& budget)
    : handle_(std::move(handle)),
      input_(input),
      budget_(budget),
      start_(input.offset()),
      is_in_memory_(input.is_held_to_end()),
      handed_over_(start_),
      furthest_(start_) {}

Status ArchiveReader::open() {
  is_open_ = true;
  const Bytes bytes = input_.held();
  const int status = is_in_memory_
                         ? archive_read_open_memory(handle_.get(), bytes.data(), bytes.size())
                         : archive_read_open(handle_.get(), this, nullptr, refill, nullptr);
  // libarchive takes compressed data for empty if not even its first block can be unpacked.
  const bool is_compressed = archive_filter_count(handle_.get()) > 1;
  if (status != ARCHIVE_OK || input_failure_ ||
      (is_compressed && archive_error_string(handle_.get()) != nullptr))
    return failure(ARCHIVE_FATAL);
  return Ok{};
}

// What libarchive has been given but has not used stays in the input, for whatever follows.
la_ssize_t ArchiveReader::refill(archive* /*handle*/, void* self, const void** block) {
  auto& reader = *static_cast<ArchiveReader*>(self);
  Input& input = reader.input_;
  input.consume(std::max(reader.position(), input.offset()) - input.offset());
  const size_t unused = reader.handed_over_ - input.offset();
  const auto held = input.hold(unused + kStreamBlockSize);
  if (!held) {
    reader.input_failure_ = held.error();
    return ARCHIVE_FATAL;
  }
  const Bytes next = held->substr(unused);
  *block = next.data();
  reader.handed_over_ += next.size();
  if (!next.empty()) TimedCall::note_headway();
  return static_cast<la_ssize_t>(next.size());
}

uint64_t ArchiveReader::position() const {
  return start_ + std::max<la_int64_t>(archive_filter_bytes(handle_.get(), -1), 0);
}

void ArchiveReader::finish() {
  const uint64_t end = std::max({furthest_, position(), input_.offset()});
  input_.consume(std::min(end - input_.offset(), input_.held().size()));
}

Result<std::optional<Member>> ArchiveReader::next() {
  const TimedCall timed(input_.held().size());
  if (!is_open_) TRY(open());
  data_ = {};
  archive_entry* entry = nullptr;
  const int status = has_ended_ ? ARCHIVE_EOF : archive_read_next_header(handle_.get(), &entry);
  if (status == ARCHIVE_EOF) return std::optional<Member>();
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return failure(ARCHIVE_FATAL);
  // libarchive then goes by the member's own header, but pip by the directory.
  if (status == ARCHIVE_WARN &&
      text_or_empty(archive_error_string(handle_.get())).starts_with("Inconsistent"))
    return failure(ARCHIVE_FATAL);
  furthest_ = std::max(furthest_, position());
  Member member = member_of(entry, family());
  data_.size = member.size;
  data_.is_encrypted = archive_entry_is_data_encrypted(entry) != 0;
  return std::optional(std::move(member));
}

Result<Input> ArchiveReader::open_member() {
  TRY(next_block());
  if (!data_.is_stored)
    return Input([this](char* into, size_t size) { return read(into, size); }, data_.size);
  const Bytes stored = data_.block;
  // This is where a checksum is compared.
  do {
    TRY(next_block());
    if (!data_.block.empty())
      return fail("the archive is damaged (a member is longer than it says)");
  } while (!data_.has_ended);
  return Input(stored, input_.owner());
}

Result<size_t> ArchiveReader::read(char* into, size_t size) {
  while (data_.hole == 0 && data_.block.empty() && !data_.has_ended) TRY(next_block());
  const size_t zeros = std::min(data_.hole, size);
  std::fill_n(into, zeros, '\0');
  data_.hole -= zeros;
  const size_t copied = data_.block.copy(into + zeros, size - zeros);
  data_.block.remove_prefix(copied);
  return zeros + copied;
}

Status ArchiveReader::next_block() {
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t start = 0;
  can_go_on_ = false;
  const uint64_t before = position();
  const TimedCall timed(input_.held().size());
  const int status = archive_read_data_block(handle_.get(), &block, &size, &start);
  const bool is_tar = family() == ARCHIVE_FORMAT_TAR;
  // umoci ends a layer with its last file's last byte, and container engines accept that.
  has_ended_ = status == ARCHIVE_FATAL && is_tar && !input_failure_ && data_.size == data_.offset;
  data_.has_ended = status == ARCHIVE_EOF || has_ended_;
  if (status != ARCHIVE_OK && !data_.has_ended) return failure(status);
  furthest_ = std::max(furthest_, position());

  const uint64_t hole = is_tar ? std::max<uint64_t>(start, data_.offset) - data_.offset : 0;
  data_.hole = std::min(hole, kMaxHole);
  data_.block = data_.has_ended ? Bytes() : Bytes(static_cast<const char*>(block), size);
  data_.is_stored = is_in_memory_ && !data_.has_ended && data_.offset + hole == 0 &&
                    data_.size == size && lies_in(data_.block, input_.held());
  data_.offset += hole + data_.block.size();
  if (data_.has_ended && !is_tar && data_.offset < data_.size.value_or(0))
    return failure(ARCHIVE_FAILED);

  TRY(budget_.spend_on_zeros(data_.hole));
  if (never_compresses(family())) return Ok{};
  // libarchive counts a stored block as read only when it is asked for the next.
  budget_.add_packed(data_.is_stored ? size : std::max(position(), before) - before);
  return data_.is_stored ? budget_.spend(size) : budget_.spend_on(data_.block);
}

Error ArchiveReader::failure(int status) {
  can_go_on_ = status != ARCHIVE_FATAL && !input_failure_;
  if (input_failure_) return *input_failure_;
  if (data_.is_encrypted || (!can_go_on_ && comes_in_volumes(family()) &&
                             archive_read_has_encrypted_entries(handle_.get()) > 0)) {
    return cannot_open("it is encrypted");
  }
  std::string reason = text_or_empty(archive_error_string(handle_.get()));
  if (reason.empty()) reason = "it ends early";
  if (reason.starts_with("Unsupported"))
    return cannot_open(fmt::format("libarchive cannot unpack it ({})", reason));
  if (comes_in_volumes(family())) {
    return cannot_open(
        fmt::format("the archive is split into volumes, damaged or not supported ({})", reason));
  }
  return fail("the archive is damaged or not supported ({})", reason);
}

}  // namespace cuwarden
