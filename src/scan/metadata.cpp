#include "scan/metadata.h"

#include "base/text.h"
#include "scan/packages.h"

namespace cuwarden {
namespace {

// conda lists every file of a package, with its digest. Registries refuse manifests over 4 MiB.
constexpr size_t kMaxRecordSize = 64 << 20;
constexpr size_t kMaxManifestSize = 4 << 20;
constexpr size_t kMaxTotalSize = 512 << 20;

bool is_image_metadata(std::string_view path, Bytes bytes, const Node& node) {
  if (bytes.size() > kMaxManifestSize) return false;
  // `docker load` takes a configuration of any name.
  if (!node.blob) return path.ends_with(".json") && search(bytes, R"("diff_ids")") != Bytes::npos;
  const size_t start = bytes.substr(0, 100).find_first_not_of(" \t\r\n");
  return start != Bytes::npos && (bytes[start] == '{' || bytes[start] == '[');
}

// What follows 64 hex digits at the start of a name.
std::optional<std::string_view> ending_after_digest(std::string_view name) {
  constexpr size_t kDigits = 2 * sizeof(Digest);
  Digest digest;
  if (!from_hex(name.substr(0, kDigits), &digest, sizeof digest)) return std::nullopt;
  return name.substr(kDigits);
}

}  // namespace

std::string digest_in_name(std::string_view path) {
  std::string_view name = file_name_of(path);
  if (folder_of(path).ends_with("blobs/sha512/")) return fmt::format("sha512:{}", name);
  consume(name, "sha256:");
  const auto ending = ending_after_digest(name);
  if (ending != "" && ending != ".json") return "";
  return fmt::format("sha256:{}", name.substr(0, 2 * sizeof(Digest)));
}

bool is_image_part(std::string_view path, bool may_be_beside_manifest) {
  const std::string_view name = file_name_of(path);
  if (folder_of(path).ends_with("blobs/sha256/") || folder_of(path).ends_with("blobs/sha512/"))
    return true;
  return name == "manifest.json" || name == "index.json" || name == "oci-layout" ||
         name == "layer.tar" || ending_after_digest(name).value_or("").starts_with(".tar") ||
         (may_be_beside_manifest && !digest_in_name(path).empty());
}

void MetadataKeeper::offer(std::string_view path, Bytes bytes, Node& node) {
  if (!(is_package_metadata(path) && bytes.size() <= kMaxRecordSize) &&
      !is_image_metadata(path, bytes, node))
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
