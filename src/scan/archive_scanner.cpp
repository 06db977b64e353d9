#include "scan/archive_scanner.h"
#include "scan/generator_files.h"
#include "scan/package_hashes.h"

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
    TRY(buffer.resize(
        std::min(limit, std::max({2 * filled, kFirstBufferSize, std::min(expected, limit) + 1}))));
    const size_t wanted = buffer.size() - filled;
    const size_t count = TRY(reader.read(buffer.data() + filled, wanted));
    TRY(buffer.resize(filled + count));
    if (count < wanted) return true;
  }
  return false;
}

// libarchive would skip the rest of a member by unpacking it without limit.
Status discard(ArchiveReader& reader) {
  std::array<char, 16 << 10> space;
  while (TRY(reader.read(space.data(), space.size())) != 0) {
  }
  return Ok{};
}

Result<std::string> read_head(ArchiveReader& reader) {
  std::string head(kArchiveHeadSize, '\0');
  head.resize(TRY(reader.read(head.data(), head.size())));
  return head;
}

// For what is held whole. The size that an archive states spares reading up to the limit.
Status fill_whole(ArchiveReader& reader, Buffer& buffer, const Member& member) {
  const uint64_t stated = member.size.value_or(0);
  if (stated < kMaxProgramSize && TRY(fill(reader, buffer, kMaxProgramSize, stated))) return Ok{};
  return fail("it is larger than the limit of {} GiB", kMaxProgramSize >> 30);
}

std::shared_ptr<Node> node_for(const Member& member, const std::string& path, const Tree& tree) {
  auto node = std::make_shared<Node>();
  if (member.kind == Member::Kind::kHardLink) {
    const auto [first, last] = tree.equal_range(normal_path(member.target));
    if (first != last) return std::prev(last)->second;
    node->hard_link_target = normal_path(member.target);
  }
  if (path == ".." || path.starts_with("../"))
    node->faults.emplace_back("its name leads out of the archive");
  if (member.hides_data)
    node->faults.emplace_back("it has contents, but is marked as no regular file");
  node->is_folder = member.kind == Member::Kind::kFolder;
  if (member.kind == Member::Kind::kSymbolicLink) node->link_target = member.target;
  return node;
}

}  // namespace

void ArchiveScanner::scan(Result<std::unique_ptr<ArchiveReader>> reader, FileKind kind, Node& node,
                          int depth) {
  node.members = std::make_unique<Tree>();
  const auto first = reader ? (*reader)->next() : reader.error();
  Status scanned = Ok{};
  if (!first) {
    if (kind != FileKind::kCompressed) scanned = first.error();
  } else if (const std::optional<Member>& member = *first) {
    scanned = member->name.empty() ? scan_unnamed(**reader, kind, node)
                                   : scan_members(**reader, *member, node, depth);
  }
  if (!scanned) node.faults.push_back(scanned.error().message);
}

Status ArchiveScanner::scan_members(ArchiveReader& reader, Member first, Node& archive, int depth) {
  for (std::optional member = std::move(first); member; member = TRY(reader.next())) {
    const std::string path = normal_path(member->name);
    // It joins the tree first, as other threads may be filling it in when an error ends this one.
    Node& node = *archive.members->emplace(path, node_for(*member, path, *archive.members))->second;
    if (member->kind == Member::Kind::kFile)
      TRY(scan_file(reader, *member, node, depth).about(path));
    TRY(discard(reader));
  }
  return Ok{};
}

Status ArchiveScanner::scan_unnamed(ArchiveReader& reader, FileKind kind, Node& archive) {
  if (kind == FileKind::kZip || (kind == FileKind::kArchive && !reader.is_compressed()))
    return fail("the archive is damaged");
  const auto head = read_head(reader);
  if (kind == FileKind::kCompressed &&
      (!head || !(is_compiled(*head) || format_of(*head) == Format::kPtx)))
    return Ok{};
  if (!head) return head.error();
  if (kind_of_file("", *head, true) != FileKind::kPlain)
    return fail("it is packed in a way that cuwarden cannot read");
  return search_file(reader, {}, *head,
                     *archive.members->emplace("", std::make_shared<Node>())->second);
}

Status ArchiveScanner::scan_file(ArchiveReader& reader, const Member& member, Node& node,
                                 int depth) {
  const std::string path = normal_path(member.name);
  const std::string head = TRY(read_head(reader));
  const FileKind kind = kind_of_file(path, head, false);
  // An excluded file is still searched, as a hard link may give it a name that is not excluded.
  if (kind == FileKind::kPlain) return search_file(reader, member, head, node);
  if (kind == FileKind::kUnsupported) {
    node.is_unsupported = true;
  } else if (is_excluded(context_.options, path) && !is_image_part(path)) {
    node.faults.emplace_back("it is an archive that was excluded under another name");
  } else if (depth == kMaxNesting) {
    node.faults.push_back(
        fmt::format("archives are nested deeper than the limit of {}", kMaxNesting));
  } else if (kind == FileKind::kZip) {
    Buffer zip;
    TRY(zip.resize(head.size()));
    head.copy(zip.data(), head.size());
    TRY(fill_whole(reader, zip, member));
    scan(ArchiveReader::from_memory(zip.bytes(), &reader), kind, node, depth + 1);
  } else {
    Bytes unread = head;
    const auto source = [&](char* into, size_t size) -> Result<size_t> {
      const size_t copied = unread.copy(into, size);
      unread.remove_prefix(copied);
      return copied + TRY(reader.read(into + copied, size - copied));
    };
    scan(ArchiveReader::from_stream(source, &reader), kind, node, depth + 1);
  }
  return Ok{};
}

Status ArchiveScanner::search_file(ArchiveReader& reader, const Member& member, Bytes head,
                                   Node& node) {
  const bool is_program = is_compiled(head);
  std::shared_ptr<Buffer> window;
  Bytes carried = head;
  for (uint64_t offset = 0;;) {
    context_.pool.drain(worker_);
    auto next = std::make_shared<Buffer>();
    TRY(next->resize(carried.size()));
    carried.copy(next->data(), carried.size());
    window = std::move(next);
    if (is_program) TRY(fill_whole(reader, *window, member));
    if (is_program || TRY(fill(reader, *window, kWindowSize, member.size.value_or(0)))) {
      if (offset == 0) context_.metadata.offer(normal_path(member.name), window->bytes(), node);
      context_.finder.search(window->bytes(), window, node, offset);
      if (is_program) note_generator(context_.options, member.name, window->bytes(), node);
      if (offset == 0 && context_.options.checks_package_records)
        hash_file(context_.pool, member.name, window->bytes(), window, node);
      return Ok{};
    }
    constexpr uint64_t kStep = kWindowSize - kWindowOverlap;
    const uint64_t done =
        std::max(kStep, context_.finder.search(window->bytes(), window, node, offset, kStep));
    carried = window->bytes().substr(done);
    offset += done;
  }
}

}  // namespace cuwarden
