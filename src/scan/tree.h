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

// Of a part of a container image, to compare with its manifest. Digests are as in "sha256:9b1e…".
struct Blob {
  uint64_t size = 0;
  std::string digest;
  std::string unpacked_digest;  // Empty unless it is compressed.
};

struct Node {
  bool is_folder = false;
  bool is_tar = false;
  bool is_blank = false;  // Only zeros, which is a tar file without members.
  std::string_view other_vendor;
  std::string link_target;
  std::string hard_link_target;  // Set while its archive does not have that file.
  // Filled in by other threads, so its elements must not move.
  std::unique_ptr<std::deque<ModuleSighting>> modules;
  std::unique_ptr<GeneratorFile> generator;
  std::unique_ptr<PackageHashes> digests;  // Filled in by another thread.
  std::unique_ptr<Blob> blob;              // Likewise.
  std::unique_ptr<Package> package;        // Set if the file's own header names one.
  std::vector<std::string> faults;
  std::string unopened;             // Why code may be hidden in it.
  std::optional<std::string> text;  // Kept for the metadata of packages and container images.
  std::unique_ptr<Tree> members;    // Set if it is an archive.

  // Whether there is nothing to say of it.
  bool is_ordinary() const {
    return !modules && !generator && (!members || members->empty()) && faults.empty() &&
           hard_link_target.empty() && unopened.empty() && other_vendor.empty();
  }

  void note(const Status& outcome);
  // The first reason stays, as the later ones tend to follow from it.
  void note_unopened(std::string_view reason) {
    if (unopened.empty()) unopened = reason;
  }
};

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
// For patterns that name an archive and its member, as in "a.zip!/b.so". `path` is as it is shown.
bool is_excluded_as_shown(const ScanOptions& options, const std::string& path);

}  // namespace cuwarden
