#include "scan/archive_scanner.h"

#include "scan/file_scanner.h"
#include "scan/member_tree.h"
#include "scan/plain_search.h"
#include "unpack/archive_detection.h"
#include "unpack/archive_reader.h"

namespace cuwarden {
namespace {

constexpr Bytes kZipMemberMark = "PK\3\4";
constexpr Bytes kZipEndMark = "PK\5\6";
constexpr size_t kZipEndSize = 22;
constexpr size_t kMaxStreamedZipDirectory = 16 << 20;
constexpr size_t kMinCheckpointSize = 16 << 20;

ArchiveHandle handle_for(const Input& input, int family) {
  ArchiveHandle handle = new_archive_handle(family);
  // The checksums of a model's weights would take longer than searching them does.
  if (family == ARCHIVE_FORMAT_ZIP && input.is_held_to_end() &&
      input.held().size() >= kMinCheckpointSize && is_stored_zip(input.held())) {
    archive_read_set_format_option(handle.get(), "zip", "ignorecrc32", "1");
  }
  return handle;
}

class ArchiveScanner {
 public:
  ArchiveScanner(const ScanContext& context, ThreadBuffers& buffers, Input& input, int family,
                 const Place& place)
      : context_(context),
        buffers_(buffers),
        input_(input),
        family_(family),
        place_(place),
        is_held_zip_(family == ARCHIVE_FORMAT_ZIP && input.is_held_to_end()),
        reader_(handle_for(input, family), input, *place.budget),
        tree_(place) {}

  Status run() {
    uint64_t read_up_to = input_.offset();
    while (true) {
      const auto member = reader_.next();
      // Linkers write tables of names that libarchive refuses. The rest is searched as it is.
      if (!member && family_ != ARCHIVE_FORMAT_AR) return member.error();
      if (!member || !*member) break;
      if (is_held_zip_) scan_before_zip_member(read_up_to);
      TRY(scan(**member));
      read_up_to = std::max(read_up_to, reader_.position());
    }
    reader_.finish();
    if (family_ == ARCHIVE_FORMAT_ZIP) return pass_zip_directory();
    if (family_ == ARCHIVE_FORMAT_TAR || family_ == ARCHIVE_FORMAT_CPIO ||
        family_ == ARCHIVE_FORMAT_AR)
      return Ok{};
    // Of the other formats libarchive leaves some unread, which is no sign of a payload.
    return search_plain(context_, buffers_, input_, UINT64_MAX, place_);
  }

 private:
  Status scan(const Member& member) {
    const uint64_t position = reader_.position();
    auto data = member.has_data() ? reader_.open_member() : Input(Bytes(), nullptr);
    // A static library counts as one file, whose objects are its parts.
    if (family_ == ARCHIVE_FORMAT_AR && data && is_compiled(TRY(data->hold(sizeof(Elf64_Ehdr))))) {
      Place part = place_;
      part.is_file_start = false;
      part.is_on_disk = part.is_on_disk && input_.is_held_to_end();
      data->start_at(position);
      return scan_parts(context_, buffers_, *data, part);
    }
    const Place place = TRY(tree_.add(member));
    if (!member.has_data()) return Ok{};
    Status scanned = data ? scan_member(context_, buffers_, std::move(*data), place) : data.error();
    if (scanned || !reader_.can_go_on()) return std::move(scanned).about(place.path);
    place.node->note(scanned);
    return Ok{};
  }

  // A zip file's directory says where its members are, so anything can lie before and between them.
  void scan_before_zip_member(uint64_t from) {
    if (reader_.position() <= from) return;
    const Bytes gap = input_.held().substr(from - input_.offset(), reader_.position() - from);
    if (from != input_.offset()) return search(gap, from);
    Input prefix(gap.substr(0, gap.rfind(kZipMemberMark)), input_.owner());
    prefix.start_at(from);
    search(gap.substr(prefix.held().size()), from + prefix.held().size());
    place_.node->note(scan_parts(context_, buffers_, prefix, place_));
  }

  Status pass_zip_directory() {
    const Bytes rest = TRY(input_.hold(kMaxStreamedZipDirectory));
    const size_t end = cuwarden::search(rest, kZipEndMark);
    const Bytes directory = rest.substr(0, end != Bytes::npos ? end + kZipEndSize : 0);
    search(directory, input_.offset());
    input_.consume(directory.size());
    return Ok{};
  }

  void search(Bytes bytes, uint64_t offset) {
    context_.finder.search({.bytes = bytes, .starts_file = false}, input_.owner(), offset,
                           *place_.node);
  }

  const ScanContext& context_;
  ThreadBuffers& buffers_;
  Input& input_;
  const int family_;
  const Place& place_;
  const bool is_held_zip_;
  ArchiveReader reader_;
  MemberTree tree_;
};

}  // namespace

Status scan_archive(const ScanContext& context, ThreadBuffers& buffers, Input& input, int family,
                    const Place& place) {
  return ArchiveScanner(context, buffers, input, family, place).run();
}

}  // namespace cuwarden
