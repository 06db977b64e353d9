#include "scan/archive_scanner.h"

#include <utility>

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
      input.held().size() >= kMinCheckpointSize && is_mostly_stored_zip(input.held())) {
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
        has_gaps_(input.is_held_to_end() &&
                  (family == ARCHIVE_FORMAT_ZIP || family == ARCHIVE_FORMAT_ISO9660 ||
                   family == ARCHIVE_FORMAT_WARC)),
        read_up_to_(input.offset()),
        reader_(handle_for(input, family), input, *place.budget),
        tree_(place) {}

  Status run() {
    while (true) {
      const auto member = reader_.next();
      // Linkers write tables of names that libarchive refuses. The rest is searched as it is.
      if (!member && family_ != ARCHIVE_FORMAT_AR) return member.error();
      if (!member || !*member) break;
      if (has_gaps_) scan_gap(**member);
      // libarchive does not count a member of these as read until the next one.
      if (has_gaps_ && family_ != ARCHIVE_FORMAT_ZIP && (*member)->has_data())
        read_up_to_ = std::max(read_up_to_, reader_.position() + (*member)->size.value_or(0));
      TRY(scan(**member));
      read_up_to_ = std::max(read_up_to_, reader_.position());
    }
    if (has_gaps_ && family_ != ARCHIVE_FORMAT_ZIP) {
      input_.consume(std::min(read_up_to_ - input_.offset(), input_.held().size()));
      search_gap(context_, input_, input_.held(), *place_.node);
      return input_.consume_rest();
    }
    reader_.finish();
    return family_ == ARCHIVE_FORMAT_ZIP ? pass_zip_directory() : Ok{};
  }

 private:
  Status scan(const Member& member) {
    const uint64_t position = reader_.position();
    // A zip file's member can have more than it says.
    const bool is_read =
        member.has_data() || (family_ == ARCHIVE_FORMAT_ZIP && member.kind == Member::Kind::kFile);
    auto data = is_read ? reader_.open_member() : Input(Bytes(), nullptr);
    // A static library counts as one file, whose objects are its parts.
    if (family_ == ARCHIVE_FORMAT_AR && data && is_compiled(TRY(data->hold(sizeof(Elf64_Ehdr))))) {
      Place part = place_;
      part.is_file_start = false;
      part.is_on_disk = part.is_on_disk && input_.is_held_to_end();
      data->start_at(position);
      return scan_parts(context_, buffers_, *data, part);
    }
    const Place place = TRY(tree_.add(member));
    if (!is_read) return Ok{};
    Status scanned = data ? scan_member(context_, buffers_, std::move(*data), place) : data.error();
    if (scanned || !reader_.can_go_on()) return std::move(scanned).about(place.path);
    place.node->note(scanned);
    has_left_member_unread_ = true;
    return Ok{};
  }

  void scan_gap(const Member& next) {
    if (reader_.position() <= read_up_to_ || std::exchange(has_left_member_unread_, false)) return;
    Bytes gap =
        input_.held().substr(read_up_to_ - input_.offset(), reader_.position() - read_up_to_);
    // A zip file is found by its end, so it can follow anything.
    if (family_ == ARCHIVE_FORMAT_ZIP && read_up_to_ == input_.offset()) {
      // libarchive passes a compressed link's target twice, and so ends up in the next header.
      const size_t last_start = gap.size() - std::min(gap.size(), next.target.size());
      Input prefix(gap.substr(0, gap.rfind(kZipMemberMark, last_start)), input_.owner());
      prefix.start_at(read_up_to_);
      gap.remove_prefix(prefix.held().size());
      place_.node->note(scan_parts(context_, buffers_, prefix, place_));
    }
    search_gap(context_, input_, gap, *place_.node);
  }

  Status pass_zip_directory() {
    const Bytes rest = TRY(input_.hold(kMaxStreamedZipDirectory));
    const size_t end = search(rest, kZipEndMark);
    const Bytes directory = rest.substr(0, end != Bytes::npos ? end + kZipEndSize : 0);
    if (!has_left_member_unread_) search_gap(context_, input_, directory, *place_.node);
    input_.consume(directory.size());
    return Ok{};
  }

  const ScanContext& context_;
  ThreadBuffers& buffers_;
  Input& input_;
  const int family_;
  const Place& place_;
  // Whether libarchive passes over bytes that are no member's, which another reader might not.
  const bool has_gaps_;
  uint64_t read_up_to_;
  bool has_left_member_unread_ = false;
  ArchiveReader reader_;
  MemberTree tree_;
};

}  // namespace

Status scan_archive(const ScanContext& context, ThreadBuffers& buffers, Input& input, int family,
                    const Place& place) {
  return ArchiveScanner(context, buffers, input, family, place).run();
}

}  // namespace cuwarden
