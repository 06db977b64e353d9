#include "unpack/sif.h"

#include <array>

namespace cuwarden {
namespace {

struct [[gnu::packed]] Header {
  std::array<char, 32> launch_line;
  std::array<char, 10> magic;
  std::array<char, 3> version;
  std::array<char, 3> architecture;
  std::array<char, 16> id;
  uint64_t created, modified;
  uint64_t free_descriptors, descriptors;
  uint64_t descriptors_offset, descriptors_size;
  uint64_t data_offset, data_size;
};

struct [[gnu::packed]] Descriptor {
  uint32_t data_type;
  uint8_t is_used;
  uint32_t id, group, linked_id;
  uint64_t offset, size, size_with_padding;
  uint64_t created, modified, user_id, group_id;
  std::array<char, 128> name;
  // For a partition:
  uint32_t file_system, partition_type;
  std::array<char, 376> rest;
};
static_assert(sizeof(Header) == 128 && sizeof(Descriptor) == 585);

constexpr uint32_t kPartition = 0x4004;
constexpr uint32_t kPrimarySystemPartition = 2;
// LUKS, and gocryptfs, which leaves a SquashFS image that opens but holds only encrypted files.
constexpr uint32_t kFirstEncryptedFileSystem = 5;

}  // namespace

bool is_sif(Bytes bytes) {
  return slice(bytes, offsetof(Header, magic), sizeof(Header::magic)) == bytes_of("SIF_MAGIC");
}

Result<SifImage> read_sif(Bytes file) {
  const Error cut_short = fail("the SIF file is damaged or cut short");
  const auto header = read_at<Header>(file, 0);
  if (!header || header->descriptors > file.size() / sizeof(Descriptor)) return cut_short;
  const auto table =
      slice(file, header->descriptors_offset, header->descriptors * sizeof(Descriptor));
  if (!table) return cut_short;

  SifImage image{.size = std::max(sizeof(Header), header->descriptors_offset + table->size())};
  bool is_whole = true;
  for_each_record<Descriptor>(*table, [&](const Descriptor& descriptor) {
    if (descriptor.is_used == 0) return;
    const auto bytes = slice(file, descriptor.offset, descriptor.size);
    is_whole = is_whole && bytes;
    if (!bytes) return;
    const bool is_partition = descriptor.data_type == kPartition;
    const bool is_root = is_partition && descriptor.partition_type == kPrimarySystemPartition;
    image.objects.push_back({is_root ? "" : fmt::format("object-{}", uint32_t{descriptor.id}),
                             *bytes, is_partition,
                             is_partition && descriptor.file_system >= kFirstEncryptedFileSystem});
    image.size = std::max(image.size, descriptor.offset + bytes->size());
  });
  if (!is_whole) return cut_short;
  std::stable_sort(
      image.objects.begin(), image.objects.end(),
      [](const auto& left, const auto& right) { return left.bytes.data() < right.bytes.data(); });
  return image;
}

}  // namespace cuwarden
