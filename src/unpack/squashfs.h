#pragma once

#include "unpack/budget.h"
#include "unpack/input.h"
#include "unpack/member.h"

struct sqfs_inode_generic_t;

namespace cuwarden {

bool is_squashfs(Bytes bytes);

// Reads a SquashFS image in memory with libsquashfs. Each thread needs a reader of its own, and can
// open the files that another has listed.
class SquashfsReader {
 public:
  using Inode = std::shared_ptr<const sqfs_inode_generic_t>;

  static Result<SquashfsReader> open(Bytes image, UnpackBudget& budget);

  // The bytes that the image takes up.
  uint64_t size() const;
  // Stops at the first error, also of `visit`.
  Status for_each_member(const std::function<Status(const Member&, Inode)>& visit);
  Input open_file(Inode inode);

 private:
  struct Handles;

  explicit SquashfsReader(std::shared_ptr<Handles> handles) : handles_(std::move(handles)) {}

  std::shared_ptr<Handles> handles_;
};

}  // namespace cuwarden
