#include "scan/file_system_scanner.h"

#include "scan/file_scanner.h"
#include "scan/member_tree.h"
#include "scan/plain_search.h"
#include "unpack/sif.h"
#include "unpack/squashfs.h"

namespace cuwarden {
namespace {

// Small files share blocks with their neighbours, so one thread takes a run of them.
constexpr uint64_t kBatchSize = 16 << 20;

struct Batch {
  std::vector<std::pair<SquashfsReader::Inode, Place>> files;
  uint64_t size = 0;
};

void scan_batch(const ScanContext& context, ThreadBuffers& buffers, Bytes image,
                const Batch& batch) {
  auto reader = SquashfsReader::open(image, *batch.files.front().second.budget);
  for (const auto& [inode, place] : batch.files) {
    if (!reader) {
      place.node->note(reader.error());
      continue;
    }
    Input input = reader->open_file(inode);
    place.node->note(scan_file(context, buffers, input, place));
  }
}

}  // namespace

Status scan_squashfs(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                     const Place& place) {
  const Bytes image = input.held();
  SquashfsReader reader = TRY(SquashfsReader::open(image, *place.budget));
  place.budget->add_packed(reader.size());
  MemberTree tree(place);
  Batch batch;
  const auto start_batch = [&] {
    if (batch.files.empty()) return;
    auto task = [&context, image, owner = input.owner(), files = std::exchange(batch, {})](
                    ThreadBuffers& own) { scan_batch(context, own, image, files); };
    if (place.is_on_disk) return context.pool.push_file(std::move(task));
    task(buffers);
  };
  const Status listed = reader.for_each_member([&](const Member& member,
                                                   SquashfsReader::Inode inode) -> Status {
    Place file = TRY(tree.add(member));
    if (!member.has_data()) return Ok{};
    if (is_excluded(context.options, file.path) && !member.has_other_names && !file.node->blob) {
      file.node->note_unopened("it is excluded");
      return Ok{};
    }
    file.is_on_disk = false;
    batch.files.emplace_back(std::move(inode), std::move(file));
    batch.size += member.size.value_or(0);
    if (batch.size >= kBatchSize) start_batch();
    return Ok{};
  });
  start_batch();
  input.consume(reader.size());
  return listed;
}

Status scan_sif(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                const Place& place) {
  const SifImage image = TRY(read_sif(input.held()));
  MemberTree tree(place);
  const char* read_up_to = input.held().data();
  for (const SifObject& object : image.objects) {
    // A deleted object stays in the file.
    if (object.bytes.begin() > read_up_to)
      search_gap(context, input, {read_up_to, object.bytes.begin()}, *place.node);
    read_up_to = std::max(read_up_to, object.bytes.end());
    const Place member = TRY(tree.add({.name = object.name, .size = object.bytes.size()}));
    // Objects may overlap.
    place.budget->add_packed(object.bytes.size());
    TRY(place.budget->spend(object.bytes.size()));
    if (object.is_encrypted) {
      member.node->note_unopened("it is encrypted");
    } else if (object.is_file_system && !is_squashfs(object.bytes)) {
      member.node->note_unopened(
          "it is a file system that is not SquashFS, such as a writable overlay");
    } else {
      TRY(scan_member(context, buffers, Input(object.bytes, input.owner()), member));
    }
  }
  input.consume(image.size);
  return Ok{};
}

}  // namespace cuwarden
