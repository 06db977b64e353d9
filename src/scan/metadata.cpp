#include "scan/metadata.h"

#include "scan/packages.h"

namespace cuwarden {
namespace {

// conda lists every file of a package, with its digest. Registries refuse manifests over 4 MiB.
constexpr size_t kMaxRecordSize = 64 << 20;
constexpr size_t kMaxManifestSize = 4 << 20;
constexpr size_t kMaxTotalSize = 512 << 20;
constexpr size_t kMaxBlankSize = 10240;

bool is_image_metadata(std::string_view path, Bytes bytes) {
  const size_t start = bytes.substr(0, 100).find_first_not_of(" \t\r\n");
  return bytes.size() <= kMaxManifestSize && is_image_part(path) && start != Bytes::npos &&
         (bytes[start] == '{' || bytes[start] == '[');
}

}  // namespace

bool is_image_part(std::string_view path) {
  const std::string_view folder = folder_of(path);
  const std::string_view name = file_name_of(path);
  return folder.ends_with("blobs/sha256/") || folder.ends_with("blobs/sha512/") ||
         name == "manifest.json" || name == "index.json" || name == "oci-layout" ||
         name == "layer.tar" || (name.size() == 68 && name.ends_with(".tar"));
}

void MetadataKeeper::offer(std::string_view path, Bytes bytes, Node& node) {
  node.is_blank = bytes.size() <= kMaxBlankSize && !bytes.empty() && all_zero(bytes);
  if (!(is_package_metadata(path) && bytes.size() <= kMaxRecordSize) &&
      !is_image_metadata(path, bytes))
    return;
  const size_t total = kept_ += bytes.size();
  if (total <= kMaxTotalSize) {
    node.text = bytes;
  } else {
    node.faults.push_back(fmt::format("the scan holds more than the limit of {} MiB of metadata",
                                      kMaxTotalSize >> 20));
  }
}

}  // namespace cuwarden
