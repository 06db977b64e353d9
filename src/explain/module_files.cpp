#include "explain/module_files.h"

namespace cuwarden {
namespace {

// Each holds a descriptor.
constexpr size_t kMaxOpenFiles = 128;

}  // namespace

Result<std::optional<ModuleFiles::Found>> ModuleFiles::find(const std::string& path,
                                                            const Digest& digest, uint64_t size) {
  if (!files_.contains(path)) {
    if (files_.size() >= kMaxOpenFiles) files_.clear();
    MappedFile mapped = TRY(MappedFile::open(path));
    std::vector<EmbeddedModule> modules = find_modules(mapped.bytes());
    files_[path] = std::make_unique<File>(File{std::move(mapped), std::move(modules)});
  }
  File& file = *files_[path];
  for (size_t i = 0; i < file.modules.size(); ++i) {
    const EmbeddedModule& place = file.modules[i];
    // Padding may follow a cubin in its zstd frame.
    constexpr uint64_t kMaxPadding = 4096;
    const bool fits = place.compression == Compression::kNone
                          ? place.stored.size() == size
                          : place.unpacked_size - size < kMaxPadding;
    const auto hashed = file.digests.find(i);
    if (!fits || (hashed != file.digests.end() && hashed->second != digest)) continue;
    const auto bytes = place.unpack(unpacker_);
    if (!bytes) continue;
    // The copy is what is hashed, as the file can change.
    Found found{place.offset, std::string(*bytes)};
    file.digests[i] = sha256(found.bytes);
    if (file.digests[i] == digest) return std::optional(std::move(found));
  }
  TRY(file.mapped.check_unchanged().about(path));
  return std::optional<Found>();
}

}  // namespace cuwarden
