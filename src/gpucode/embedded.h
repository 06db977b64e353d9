#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gpucode/unpacker.h"
#include "model/format.h"
#include "platform/host_elf.h"

namespace cuwarden {

// Where a module lies in a file.
struct EmbeddedModule {
  uint64_t offset = 0;
  Bytes stored;
  Format format = Format::kOther;
  // Some libraries keep cubins as zstd frames, and unpack one before they hand it to the driver.
  Compression compression = Compression::kNone;
  uint64_t unpacked_size = 0;
  std::string fault;  // Set if something that should be a module is damaged.
  // Set for the first PTX text of a C string that holds more than that text: all of it, up to the
  // NUL.
  std::optional<FileRange> unsplit;

  // The bytes that the driver would get.
  Result<Bytes> unpack(Unpacker& unpacker) const;
};

// Whether a file starts as a program, a library, a static archive or a binary module does.
bool is_compiled(Bytes head);

// All of a file, or as much of it as is in memory.
struct FileWindow {
  Bytes bytes;
  uint64_t limit = UINT64_MAX;  // Only modules that start before this are wanted.
  bool starts_file = true;
  bool ends_file = true;
  bool is_in_program = false;
};

struct WindowSearch {
  // Where the next window starts. It is 0 if this one is too small for its first module.
  uint64_t searched = 0;
  std::vector<FileRange> modules;
  std::string_view other_vendor;  // Set if code for GPUs that are not NVIDIA's was seen.
};

using ModuleVisitor = std::function<void(EmbeddedModule)>;

// Finds modules by content. The file may itself be one. Each is handed over as it is found, so that
// work on it can start.
WindowSearch search_window(const FileWindow& window, const ModuleVisitor& visit);

// Hands over whatever else lies in the sections that nvcc fills with fatbins and padding.
void for_each_damaged_fatbin(Bytes file, const std::vector<FileRange>& modules,
                             const ModuleVisitor& visit);

// Both, for a whole file, in order of offset.
std::vector<EmbeddedModule> find_modules(Bytes file);

}  // namespace cuwarden
