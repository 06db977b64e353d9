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

// Finds the modules in any file, by content. The file may itself be one. Each is handed over as it
// is found, so that work on it can start; damage between them comes last.
void for_each_module(Bytes file, const std::function<void(EmbeddedModule)>& visit);

// The same, in order of offset.
std::vector<EmbeddedModule> find_modules(Bytes file);

}  // namespace cuwarden
