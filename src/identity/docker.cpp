#include "base/json_reader.h"
#include "base/text.h"
#include "identity/engines.h"
#include "identity/oci_records.h"

namespace cuwarden {

Status add_docker_details(const FileView& files, const std::string& rootfs,
                          ContainerRecord& record) {
  // Every storage driver keeps root file systems at most three levels below the data root.
  std::string root = parent_of(parent_of(rootfs));
  const std::string name = fmt::format("/containers/{}/config.v2.json", record.container.id);
  if (!files.locate(root + name)) root = parent_of(root);
  const std::string text = TRY(files.read(root + name));
  JsonDocument document;
  const JsonObject container = TRY(document.parse(text).about(root + name));
  const JsonObject config = container.object("Config");
  std::string_view own_name = container.text("Name");
  consume(own_name, "/");
  record.container.name = own_name;
  record.container.image = config.text("Image");
  record.container.image_digest = pinned_digest(record.container.image);
  TRY(document.check().about(root + name));
  if (record.claim.empty()) record.claim = config.object("Labels").text(kWorkloadLabel);
  return Ok{};
}

}  // namespace cuwarden
