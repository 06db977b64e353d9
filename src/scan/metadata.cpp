#include "scan/metadata.h"

#include "scan/packages.h"

namespace cuwarden {
namespace {

// conda lists every file of a package, with its digest.
constexpr size_t kMaxMetadataSize = 64 << 20;
constexpr size_t kMaxBlankSize = 10240;

bool is_image_metadata(std::string_view path, Bytes bytes) {
  const std::string_view name = file_name_of(path);
  const size_t start = bytes.substr(0, 100).find_first_not_of(" \t\r\n");
  return (name == "manifest.json" || name == "index.json" || is_image_blob(path)) &&
         start != Bytes::npos && (bytes[start] == '{' || bytes[start] == '[');
}

}  // namespace

bool is_image_blob(std::string_view path) {
  const std::string_view folder = folder_of(path);
  return folder.ends_with("blobs/sha256/") || folder.ends_with("blobs/sha512/");
}

void keep_if_metadata(std::string_view path, Bytes bytes, Node& node) {
  node.is_blank = bytes.size() <= kMaxBlankSize && !bytes.empty() && all_zero(bytes);
  if (bytes.size() <= kMaxMetadataSize &&
      (is_package_metadata(path) || is_image_metadata(path, bytes))) {
    node.text = bytes;
  }
}

}  // namespace cuwarden
