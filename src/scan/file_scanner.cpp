#include "scan/file_scanner.h"

#include "scan/archive_scanner.h"
#include "scan/file_hasher.h"
#include "scan/file_system_scanner.h"
#include "scan/member_tree.h"
#include "scan/packages.h"
#include "scan/plain_search.h"
#include "unpack/archive_detection.h"
#include "unpack/archive_reader.h"
#include "unpack/closed_formats.h"
#include "unpack/own_bytes.h"
#include "unpack/rpm_header.h"
#include "unpack/watchdog.h"
#include "unpack/wrapping.h"

namespace cuwarden {
namespace {

using Kind = Wrapping::Kind;

// Of a stream: enough to tell its format, what is held whole if it can be, and what must be held
// whole for a format that cannot be read from front to back.
constexpr size_t kStartSize = 1 << 20;
constexpr size_t kHeldSize = 64 << 20;
constexpr size_t kMaxSeekableSize = 8ULL << 30;
// Each level costs a decompressor. A wheel in a layer of a saved container image is three deep.
constexpr int kMaxArchives = 6;
constexpr int kMaxWrappings = 32;
constexpr int kMaxParts = 256;

bool needs_to_seek(const Wrapping& wrapping) {
  return wrapping.kind == Kind::kSquashfs || wrapping.kind == Kind::kSif ||
         wrapping.is_archive(ARCHIVE_FORMAT_7ZIP);
}

// Much is better read whole: pip reads a zip file by the directory at its end.
Status hold_enough(const ScanContext& context, ThreadBuffers& buffers, Input& input) {
  if (input.is_held_to_end()) return Ok{};
  context.pool.drain(buffers);
  const Bytes start = TRY(input.hold(kStartSize));
  if (input.is_held_to_end()) return Ok{};
  const Wrapping wrapping = detect_wrapping(start, false);
  const uint64_t stated = input.stated_size().value_or(0);
  const uint64_t left = stated - std::min(stated, input.offset());
  if (needs_to_seek(wrapping)) {
    if (left < kMaxSeekableSize) TRY(input.hold(kMaxSeekableSize));
    if (input.is_held_to_end()) return Ok{};
    return fail("it is larger than the limit of {} GiB for what must be held in memory",
                kMaxSeekableSize >> 30);
  }
  const bool is_stream_format =
      wrapping.kind == Kind::kCompression || wrapping.is_archive(ARCHIVE_FORMAT_TAR) ||
      wrapping.is_archive(ARCHIVE_FORMAT_CPIO) || wrapping.is_archive(ARCHIVE_FORMAT_AR);
  if (!is_stream_format && left < kHeldSize) TRY(input.hold(kHeldSize));
  return Ok{};
}

// Tools fill up the last block with zeros, and installers put a line end between their payloads.
Status skip_padding(Input& input) {
  constexpr size_t kRun = 512;
  // But the zeros that an ISO image starts with are its own.
  if (TRY(input.hold(kStartSize)).starts_with('\0') &&
      detect_archive(input.held(), false) == ARCHIVE_FORMAT_ISO9660)
    return Ok{};
  while (true) {
    const Bytes held = TRY(input.hold(kStartSize));
    size_t size = 0;
    while (held.size() - size >= kRun && all_zero(held.substr(size, kRun))) size += kRun;
    while (size < held.size() && (held[size] == '\0' || held[size] == '\n')) ++size;
    input.consume(size);
    if (size == 0) return Ok{};
  }
}

class PartScanner {
 public:
  PartScanner(const ScanContext& context, ThreadBuffers& buffers, Input& input, Place place)
      : context_(context), buffers_(buffers), input_(input), place_(std::move(place)) {}

  Status run() {
    if (++place_.wrappings > kMaxWrappings)
      return fail("it is wrapped more than the limit of {} times", kMaxWrappings);
    for (int parts = 0;; ++parts) {
      const bool is_payload = parts != 0;
      TRY(hold_enough(context_, buffers_, input_));
      if (input_.held().empty()) return Ok{};
      if (!is_payload) place_.node->is_blank = input_.is_held_to_end() && all_zero(input_.held());
      if (parts == kMaxParts)
        return fail("it has more than the limit of {} programs and archives in a row", kMaxParts);
      const uint64_t start = input_.offset();
      TRY(scan_part(parts + 1));
      if (input_.offset() == start) TRY(search(UINT64_MAX));
      place_.is_file_start = false;
      TRY(skip_padding(input_));
      if (is_payload) TRY(place_.budget->count_member(true));
    }
  }

 private:
  Status scan_part(int number) {
    const bool is_payload = number != 1;
    const Wrapping wrapping = detect_wrapping(input_.held(), input_.is_held_to_end());
    place_.is_in_program = place_.is_in_program || is_compiled(input_.held());
    if (wrapping.kind == Kind::kNone) {
      if (is_payload && end_of_program(input_.held()))
        return search_as_member(wrapping.own_size, number);
      if (is_payload && wrapping.own_size == UINT64_MAX) {
        place_.node->note_unopened(closed_format_by_start(input_.held()));
        check_unknown_bytes(input_.held(), *place_.node);
      }
      return search(wrapping.own_size);
    }
    // An excluded file is still searched, as a hard link may give it a name that is not excluded.
    if (place_.archives != 0 && is_excluded(context_.options, place_.path) && !place_.node->blob)
      return fail("it is an archive that was excluded under another name");
    if (wrapping.kind == Kind::kCompression) return scan_compressed(wrapping.code);
    if (place_.archives == kMaxArchives)
      return fail("archives are nested deeper than the limit of {}", kMaxArchives);
    if (wrapping.kind == Kind::kSquashfs) return scan_squashfs(context_, buffers_, input_, place_);
    if (wrapping.kind == Kind::kSif) return scan_sif(context_, buffers_, input_, place_);
    // libarchive finds an archive anywhere in a Windows program, and does not say where.
    if (input_.held().starts_with("MZ") && wrapping.code != ARCHIVE_FORMAT_ZIP &&
        wrapping.code != ARCHIVE_FORMAT_TAR) {
      TRY(search_too());
    }
    if (!is_payload && wrapping.code == ARCHIVE_FORMAT_TAR) place_.node->is_tar = true;
    return scan_archive(context_, buffers_, input_, wrapping.code, place_);
  }

  Status search(uint64_t size) { return search_plain(context_, buffers_, input_, size, place_); }

  // An installer's own program gets a name, so that it can be excluded without the payload.
  Status search_as_member(uint64_t size, int number) {
    const Place member = TRY(MemberTree(place_).add({.name = fmt::format("part-{}", number)}));
    return search_plain(context_, buffers_, input_, size, member);
  }

  // Leaves the input as it is.
  Status search_too() {
    Input copy(input_.held(), input_.owner());
    copy.start_at(input_.offset());
    return search_plain(context_, buffers_, copy, UINT64_MAX, place_);
  }

  Status scan_compressed(int compression) {
    Node& node = *place_.node;
    if (const auto rpm =
            compression == ARCHIVE_FILTER_RPM ? read_rpm_name(input_.held()) : std::nullopt)
      node.package = std::make_unique<Package>(Package{rpm->name, rpm->version});
    // uuencode's lines can lie anywhere in a text, and libarchive passes over all else.
    if (compression == ARCHIVE_FILTER_UU) {
      TRY(search_too());
      check_unknown_bytes(input_.held().substr(up_to_nul(input_.held()).size()), node);
    }
    ArchiveReader reader(new_decompression_handle(compression), input_, *place_.budget);
    if (TRY(reader.next())) {
      Input unpacked = TRY(reader.open_member());
      Sha256 hash;
      const bool needs_digest = node.blob && place_.is_file_start;
      if (needs_digest) unpacked.observe([&](Bytes bytes) { hash.add(bytes); });
      Place inside = place_;
      inside.is_on_disk = inside.is_file_start = inside.is_in_program = false;
      TRY(scan_parts(context_, buffers_, unpacked, inside));
      if (needs_digest) node.blob->unpacked_digest = digest_text(hash.digest());
    } else {
      node.is_blank = true;
    }
    reader.finish();
    return Ok{};
  }

  const ScanContext& context_;
  ThreadBuffers& buffers_;
  Input& input_;
  Place place_;
};

void scan_held_file(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                    const Place& place) {
  Node& node = *place.node;
  const Bytes bytes = input.held();
  context.metadata.offer(place.path, bytes, node);
  node.note(scan_parts(context, buffers, input, place));
  // pip and conda would refuse it, as they do the error page that a failed download leaves.
  if (is_named_as_package(place.path) && !bytes.empty() && !node.members && node.faults.empty() &&
      node.unopened.empty()) {
    node.faults.emplace_back("the archive is damaged");
  }
  if (!FileHasher::is_needed(context.options, node)) return;
  context.pool.push([hasher = FileHasher(context.options, place.path), bytes, owner = input.owner(),
                     &node](ThreadBuffers&) mutable {
    hasher.add(bytes);
    hasher.store(node);
  });
}

Status scan_streamed_file(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                          const Place& place) {
  Node& node = *place.node;
  // Its bytes pass only once, before it is known whether they hold code. Weights are spared this.
  const bool is_code = is_compiled(input.held()) || format_of(input.held()) == Format::kPtx;
  std::optional<FileHasher> hasher;
  if (node.blob ||
      (is_code && (context.options.checks_package_records || context.options.finds_generators))) {
    hasher.emplace(context.options, place.path);
    input.observe([&](Bytes bytes) { hasher->add(bytes); });
  }
  const Status scanned = scan_parts(context, buffers, input, place);
  const Status read = input.consume_rest();
  input.observe(nullptr);
  TRY(read);
  node.note(scanned);
  if (hasher) hasher->store(node);
  return Ok{};
}

}  // namespace

Status scan_parts(const ScanContext& context, ThreadBuffers& buffers, Input& input, Place place) {
  return PartScanner(context, buffers, input, std::move(place)).run();
}

Status scan_file(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                 const Place& place) {
  // For a member that another thread has taken over.
  const WatchedFile watched(place.path);
  if (const Status held = hold_enough(context, buffers, input); !held) {
    TRY(input.consume_rest());
    place.node->note(held);
    return Ok{};
  }
  if (!input.is_held_to_end()) return scan_streamed_file(context, buffers, input, place);
  scan_held_file(context, buffers, input, place);
  return Ok{};
}

}  // namespace cuwarden
