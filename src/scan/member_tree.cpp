#include "scan/member_tree.h"

#include "scan/file_scanner.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxNameSize = 4096;
// About what a node takes of memory.
constexpr size_t kMemberCost = 512;
// No format describes a member in fewer bytes.
constexpr size_t kMinHeaderSize = 24;
constexpr size_t kMinSizeForOtherThread = 1 << 20;

// A file's later archives get nodes without names, so that they cannot replace the first one's
// members. A container engine reads only the first.
Tree* new_tree_in(Node& file) {
  Node& node = file.members ? *file.members->emplace("", std::make_shared<Node>())->second : file;
  node.members = std::make_unique<Tree>();
  return node.members.get();
}

}  // namespace

MemberTree::MemberTree(const Place& archive)
    : archive_(archive), tree_(new_tree_in(*archive.node)) {}

Result<Place> MemberTree::add(const Member& member) {
  if (member.name.size() > kMaxNameSize || member.target.size() > kMaxNameSize)
    return fail("a member's name is longer than the limit of {} bytes", kMaxNameSize);
  TRY(archive_.budget->count_member(!member.has_data()));
  archive_.budget->add_packed(kMinHeaderSize);
  TRY(archive_.budget->spend(kMemberCost + member.name.size() + member.target.size()));
  Place place{normal_path(member.name), nullptr,
              archive_.budget,          archive_.archives + 1,
              archive_.wrappings,       archive_.is_on_disk};
  // It joins the tree first, as other threads may be filling it in when an error ends this one.
  place.node = tree_->emplace(place.path, node_for(member, place.path))->second.get();
  return place;
}

std::shared_ptr<Node> MemberTree::node_for(const Member& member, const std::string& path) {
  auto node = std::make_shared<Node>();
  if (member.kind == Member::Kind::kHardLink) {
    const std::string target = normal_path(member.target);
    const auto [first, last] = tree_->equal_range(target);
    if (member.has_data()) {
      if (auto awaiting = awaiting_data_.extract(target)) return awaiting.mapped();
    } else if (first != last) {
      return std::prev(last)->second;
    } else {
      node->hard_link_target = target;
    }
  } else if (member.kind == Member::Kind::kFile && member.has_other_names && !member.has_data()) {
    awaiting_data_[path] = node;
  }
  if (path == ".." || path.starts_with("../"))
    node->faults.emplace_back("its name leads out of the archive");
  if (member.hides_data)
    node->faults.emplace_back("it has contents, but is marked as no regular file");
  node->is_folder = member.kind == Member::Kind::kFolder;
  if (member.kind == Member::Kind::kSymbolicLink) node->link_target = member.target;
  // Hugging Face's cache names its weights by their digests too.
  if (member.kind == Member::Kind::kFile &&
      is_image_part(path, !folder_of(path).ends_with("blobs/")))
    node->blob = std::make_unique<Blob>();
  return node;
}

Status scan_member(const ScanContext& context, ThreadBuffers& buffers, Input input, Place place) {
  place.is_on_disk = place.is_on_disk && input.is_held_to_end();
  if (!place.is_on_disk || input.held().size() < kMinSizeForOtherThread)
    return scan_file(context, buffers, input, place);
  context.pool.push_file([&context, input = std::move(input), place](ThreadBuffers& own) mutable {
    place.node->note(scan_file(context, own, input, place));
  });
  return Ok{};
}

}  // namespace cuwarden
