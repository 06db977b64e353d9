#pragma once

#include <map>
#include <memory>

#include "base/sha256.h"
#include "gpucode/embedded.h"
#include "platform/mapped_file.h"

namespace cuwarden {

// Looks for modules in files, by digest. Each file is searched once.
class ModuleFiles {
 public:
  struct Found {
    uint64_t offset = 0;
    std::string bytes;
  };

  // Fails if the file cannot be read, and gives nothing if it does not hold the module.
  Result<std::optional<Found>> find(const std::string& path, const Digest& digest, uint64_t size);

 private:
  struct File {
    MappedFile mapped;
    std::vector<EmbeddedModule> modules;
    std::map<size_t, Digest> digests;  // Of those that have been hashed.
  };

  std::map<std::string, std::unique_ptr<File>> files_;
  Unpacker unpacker_;
};

}  // namespace cuwarden
