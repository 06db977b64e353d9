#pragma once

#include <deque>
#include <map>
#include <memory>

#include "scan/scan.h"

namespace cuwarden {

struct Node;

// What a scan learned of a folder or an archive, by relative path. An archive can have a name
// twice.
using Tree = std::multimap<std::string, std::shared_ptr<Node>>;

// Of a whole file, to compare with its package's record.
struct PackageHashes {
  Digest sha256{};
  std::string md5;  // In hex. Empty where dpkg does not install.
};

struct Node {
  bool is_folder = false;
  bool is_blank = false;  // Only a few zeros, which is a tar file without members.
  bool is_unsupported = false;
  std::string link_target;
  std::string hard_link_target;  // Set while its archive does not have that file.
  // Filled in by other threads, so its elements must not move.
  std::unique_ptr<std::deque<ModuleSighting>> modules;
  std::unique_ptr<GeneratorFile> generator;
  std::unique_ptr<PackageHashes> digests;  // Filled in by another thread.
  std::vector<std::string> faults;
  std::optional<std::string> text;  // Kept for the metadata of packages and container images.
  std::unique_ptr<Tree> members;    // Set if it is an archive.

  // Whether there is nothing to say of it.
  bool is_ordinary() const {
    return !modules && !generator && (!members || members->empty()) && faults.empty() &&
           hard_link_target.empty() && !is_unsupported;
  }
};

// Every level of nesting costs a decompressor. A wheel in a layer of a saved image is three deep.
inline constexpr int kMaxNesting = 6;

inline const Node* find_node(const Tree& tree, const std::string& path) {
  const auto [first, last] = tree.equal_range(path);
  return first == last ? nullptr : std::prev(last)->second.get();
}

// "a/b/" and "c" for "a/b/c".
inline std::string_view folder_of(std::string_view path) {
  return path.substr(0, path.rfind('/') + 1);
}
inline std::string_view file_name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// Without ".", empty parts, and the ".." that can be resolved.
std::string normal_path(std::string_view path);

// `path` is relative to its folder or archive. A pattern can match any run of its parts.
bool is_excluded(const ScanOptions& options, const std::string& path);

}  // namespace cuwarden
