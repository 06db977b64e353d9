#include "scan/archive_scanner.h"

#include "base/module_bytes.h"
#include "scan/metadata.h"

namespace cuwarden {
namespace {

// A program or library is held in memory whole. The largest seen has 1.4 GiB.
constexpr size_t kMaxProgramSize = 8ULL << 30;
// Anything else, such as a model's weights, passes through a window, which overlaps the one before
// it by twice the largest module seen.
constexpr size_t kWindowSize = 512 << 20;
constexpr size_t kWindowOverlap = 128 << 20;
constexpr size_t kFirstBufferSize = 64 << 10;

// Reads until `buffer` has `limit` bytes, and says whether the member ended before that.
Result<bool> fill(ArchiveReader& reader, Buffer& buffer, size_t limit, size_t expected) {
  while (buffer.size() < limit) {
    const size_t filled = buffer.size();
    TRY(buffer.resize(std::min(limit, std::max({2 * filled, kFirstBufferSize, expected + 1}))));
    const size_t wanted = buffer.size() - filled;
    const size_t count = TRY(reader.read(buffer.data() + filled, wanted));
    TRY(buffer.resize(filled + count));
    if (count < wanted) return true;
  }
  return false;
}

// Skipping is left to libarchive nowhere, as it would unpack without limit.
Status discard(ArchiveReader& reader) {
  std::array<char, 16 << 10> space;
  while (TRY(reader.read(space.data(), space.size())) != 0) {
  }
  return Ok{};
}

bool is_package_or_layer(std::string_view path) {
  constexpr std::array kEndings = {".whl", ".egg",    ".conda",   ".zip",    ".jar",    ".tar",
                                   ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"};
  return is_image_blob(path) ||
         std::any_of(kEndings.begin(), kEndings.end(),
                     [&](const char* ending) { return path.ends_with(ending); });
}

}  // namespace

bool is_archive_to_open(std::string_view path, Bytes head) {
  return is_package_or_layer(path) && looks_like_archive(head);
}

void ArchiveScanner::scan(Result<std::unique_ptr<ArchiveReader>> reader, Node& node, int depth) {
  node.members = std::make_unique<Tree>();
  const Status scanned = reader ? scan_members(**reader, node, depth) : reader.error();
  if (!scanned) node.faults.push_back(scanned.error().message);
}

Status ArchiveScanner::scan_members(ArchiveReader& reader, Node& archive, int depth) {
  Tree& tree = *archive.members;
  while (const auto member = TRY(reader.next())) {
    const std::string path = normal_path(member->name);
    auto node = std::make_shared<Node>();
    if (member->kind == Member::Kind::kHardLink) {
      const auto [first, last] = tree.equal_range(normal_path(member->target));
      if (first != last) node = std::prev(last)->second;
    }
    // It joins the tree first, as other threads may be filling it in when an error ends this one.
    tree.emplace(path, node);
    if (path == ".." || path.starts_with("../"))
      node->faults.emplace_back("its name leads out of the archive");
    if (member->kind == Member::Kind::kFolder) node->is_folder = true;
    if (member->kind == Member::Kind::kSymbolicLink) node->link_target = member->target;
    if (member->kind == Member::Kind::kFile && !is_excluded(options_, path)) {
      const Status scanned = scan_file(reader, *member, *node, depth);
      if (!scanned) return path.empty() ? scanned : Status(scanned).about(path);
    }
    if (member->kind != Member::Kind::kFolder) TRY(discard(reader));
  }
  return Ok{};
}

Status ArchiveScanner::scan_file(ArchiveReader& reader, const Member& member, Node& node,
                                 int depth) {
  std::string head(kArchiveHeadSize, '\0');
  head.resize(TRY(reader.read(head.data(), head.size())));
  if (!is_archive_to_open(member.name, head)) return search_file(reader, member, head, node);
  if (depth == kMaxNesting) {
    node.faults.push_back(
        fmt::format("archives are nested deeper than the limit of {}", kMaxNesting));
    return Ok{};
  }
  Bytes unread = head;
  const auto source = [&](char* into, size_t size) -> Result<size_t> {
    const size_t copied = unread.copy(into, size);
    unread.remove_prefix(copied);
    return copied + TRY(reader.read(into + copied, size - copied));
  };
  scan(ArchiveReader::from_stream(source, &reader), node, depth + 1);
  return Ok{};
}

Status ArchiveScanner::search_file(ArchiveReader& reader, const Member& member, Bytes head,
                                   Node& node) {
  const bool is_program = content_of(head) != CW_TEXT || head.starts_with("!<arch>");
  const size_t limit = is_program ? kMaxProgramSize : kWindowSize;
  std::shared_ptr<Buffer> window;
  Bytes carried = head;
  for (uint64_t offset = 0;;) {
    pool_.drain(worker_);
    auto next = std::make_shared<Buffer>();
    TRY(next->resize(carried.size()));
    carried.copy(next->data(), carried.size());
    window = std::move(next);
    const bool ended =
        TRY(fill(reader, *window, limit, std::min<uint64_t>(member.size.value_or(0), limit)));
    if (!ended && is_program)
      return fail("it is larger than the limit of {} GiB", kMaxProgramSize >> 30);
    if (ended) {
      if (offset == 0) keep_if_metadata(normal_path(member.name), window->bytes(), node);
      finder_.search(window->bytes(), window, node, offset);
      return Ok{};
    }
    constexpr uint64_t kStep = kWindowSize - kWindowOverlap;
    const uint64_t done =
        std::max(kStep, finder_.search(window->bytes(), window, node, offset, kStep));
    carried = window->bytes().substr(done);
    offset += done;
  }
}

}  // namespace cuwarden
