#include "checkpoint/saved_files.h"

#include <protozero/pbf_reader.hpp>

namespace cuwarden {
namespace {

// From CRIU's magic.h, fdinfo.proto and regfile.proto.
constexpr uint64_t kFilesMagic = 0x5630313854564319;
constexpr protozero::pbf_tag_type kRegularFile = 3;
constexpr protozero::pbf_tag_type kName = 6;
constexpr protozero::pbf_tag_type kSize = 8;
constexpr auto kText = protozero::pbf_wire_type::length_delimited;

SavedFile read_regular_file(protozero::pbf_reader message) {
  SavedFile file;
  while (message.next()) {
    if (message.tag() == kName && message.wire_type() == kText) {
      file.path = message.get_string();
    } else if (message.tag() == kSize && message.wire_type() == protozero::pbf_wire_type::varint) {
      file.size = message.get_uint64();
    } else {
      message.skip();
    }
  }
  return file;
}

}  // namespace

Result<std::vector<SavedFile>> read_saved_files(Bytes image) {
  if (read_at<uint64_t>(image, 0) != kFilesMagic) return fail("it is not CRIU's list of files");
  std::vector<SavedFile> files;
  for (image.remove_prefix(sizeof kFilesMagic); !image.empty();) {
    const auto size = read_at<uint32_t>(image, 0);
    if (!size || *size > image.size() - sizeof *size) return fail("it is cut short");
    try {
      protozero::pbf_reader entry(image.data() + sizeof *size, *size);
      if (entry.next(kRegularFile, kText)) files.push_back(read_regular_file(entry.get_message()));
    } catch (const protozero::exception& error) {
      return fail("it is damaged: {}", error.what());
    }
    image.remove_prefix(sizeof *size + *size);
  }
  return files;
}

}  // namespace cuwarden
