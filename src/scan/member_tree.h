#pragma once

#include "scan/scan_context.h"
#include "unpack/input.h"
#include "unpack/member.h"

namespace cuwarden {

// Gives the members of an archive or of a file system image their nodes.
class MemberTree {
 public:
  explicit MemberTree(const Place& archive);

  // The place of the member's bytes.
  Result<Place> add(const Member& member);

 private:
  std::shared_ptr<Node> node_for(const Member& member, const std::string& path);

  Place archive_;
  Tree* tree_;
  std::map<std::string, std::shared_ptr<Node>> awaiting_data_;
};

// Scans a member. One that lies on disk as it is may be left to another thread.
Status scan_member(const ScanContext& context, ThreadBuffers& buffers, Input input, Place place);

}  // namespace cuwarden
