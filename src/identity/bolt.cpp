#include "identity/bolt.h"

#include <atomic>

namespace cuwarden {
namespace {

struct PageHeader {
  uint64_t id;
  uint16_t flags;
  uint16_t count;
  uint32_t overflow;
};

struct Meta {
  uint32_t magic;
  uint32_t version;
  uint32_t page_size;
  uint32_t flags;
  uint64_t root;
  uint64_t sequence;
  uint64_t free_list;
  uint64_t page_count;
  uint64_t transaction;
  uint64_t checksum;
};

// `position` counts from the element itself.
struct BranchElement {
  uint32_t position;
  uint32_t key_size;
  uint64_t page;
};
struct LeafElement {
  uint32_t flags;
  uint32_t position;
  uint32_t key_size;
  uint32_t value_size;
};

// With a root of 0, the bucket's only page follows.
struct BucketHeader {
  uint64_t root;
  uint64_t sequence;
};

constexpr uint16_t kBranchPage = 1;
constexpr uint16_t kLeafPage = 2;
constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxValueSize = 16 << 20;
constexpr int kAttempts = 20;

Error damaged() {
  return fail("the database is damaged");
}

std::optional<Meta> meta_at(Bytes database, uint64_t offset) {
  const auto meta = read_at<Meta>(database, offset + sizeof(PageHeader));
  if (!meta || meta->magic != 0xED0CDAED || meta->version != 2) return std::nullopt;
  uint64_t fnv = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes_of(*meta).substr(0, offsetof(Meta, checksum))) {
    fnv = (fnv ^ byte) * 0x100000001b3;
  }
  return fnv == meta->checksum && meta->page_size != 0 ? meta : std::nullopt;
}

// The first two pages take turns.
std::optional<Meta> newest_meta(Bytes database) {
  std::atomic_thread_fence(std::memory_order_acquire);
  const auto first = meta_at(database, 0);
  const auto second = meta_at(database, first ? first->page_size : 4096);
  return !first || (second && second->transaction > first->transaction) ? second : first;
}

class Tree {
 public:
  Tree(Bytes database, uint32_t page_size) : database_(database), page_size_(page_size) {}

  Result<std::optional<std::string>> value(uint64_t root, std::initializer_list<Bytes> path) const {
    const BucketHeader top{root, 0};
    Bytes found = bytes_of(top);
    for (const Bytes key : path) {
      const auto bucket = read_at<BucketHeader>(found, 0);
      if (!bucket) return damaged();
      const auto inner =
          TRY(find(bucket->root == 0 ? found.substr(sizeof *bucket) : page(bucket->root), key));
      if (!inner) return std::optional<std::string>();
      found = *inner;
    }
    if (found.size() > kMaxValueSize) return damaged();
    return std::optional<std::string>(found);
  }

 private:
  Bytes page(uint64_t id) const {
    return id < database_.size() / page_size_ ? database_.substr(id * page_size_) : Bytes();
  }

  Result<std::optional<Bytes>> find(Bytes node, Bytes key) const {
    for (size_t depth = 0; depth < kMaxDepth; ++depth) {
      const auto header = read_at<PageHeader>(node, 0);
      if (header && header->flags == kLeafPage) return find_in_leaf(node, header->count, key);
      if (!header || header->flags != kBranchPage) break;
      node = page(TRY(child_for(node, header->count, key)));
    }
    return damaged();
  }

  static Result<uint64_t> child_for(Bytes node, size_t count, Bytes key) {
    uint64_t child = 0;
    for (size_t i = 0, at = sizeof(PageHeader); i < count; ++i, at += sizeof(BranchElement)) {
      const auto item = read_at<BranchElement>(node, at);
      const auto first = item ? slice(node, at + item->position, item->key_size) : std::nullopt;
      if (!first) return damaged();
      if (i > 0 && *first > key) break;
      child = item->page;
    }
    return child;
  }

  static Result<std::optional<Bytes>> find_in_leaf(Bytes node, size_t count, Bytes key) {
    for (size_t i = 0, at = sizeof(PageHeader); i < count; ++i, at += sizeof(LeafElement)) {
      const auto item = read_at<LeafElement>(node, at);
      if (!item) return damaged();
      const auto pair =
          slice(node, at + item->position, uint64_t{item->key_size} + item->value_size);
      if (!pair) return damaged();
      if (pair->substr(0, item->key_size) == key) return std::optional(pair->substr(key.size()));
    }
    return std::optional<Bytes>();
  }

  Bytes database_;
  uint32_t page_size_;
};

}  // namespace

Result<std::optional<std::string>> bolt_value(Bytes database, std::initializer_list<Bytes> path) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto before = newest_meta(database);
    if (!before) return fail("not a Bolt database of version 2");
    auto value = Tree(database, before->page_size).value(before->root, path);
    // A writer leaves the pages of the newest transaction alone.
    const auto after = newest_meta(database);
    if (after && after->transaction == before->transaction) return value;
  }
  return fail("the database kept changing");
}

}  // namespace cuwarden
