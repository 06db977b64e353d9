#include "explain/installed_package.h"

#include <filesystem>

#include "gpucode/embedded.h"
#include "platform/mapped_file.h"
#include "scan/package_hashes.h"
#include "scan/packages.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

// Libraries lie a few folders below site-packages.
constexpr int kMaxDepth = 8;

std::optional<WheelRecord> find_record(const fs::path& folder, const std::string& file) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".dist-info") continue;
    const std::string path = entry->path() / "RECORD";
    const auto text = MappedFile::open(path);
    auto record = text ? parse_wheel_record(path, text->bytes()) : std::nullopt;
    if (record && record->hashes.contains(file)) return record;
  }
  return std::nullopt;
}

std::optional<NewPackage> unchanged_package(const fs::path& folder, const WheelRecord& record,
                                            const std::string& loaded) {
  NewPackage package{record.package.name, record.package.version};
  for (const auto& [name, hash] : record.hashes) {
    // A record is the tenant's word, and could name any file of this machine.
    const bool is_inside = !name.starts_with('/') && name.find("../") == std::string::npos;
    if (name != loaded && (!is_inside || name.find(".so") == std::string::npos)) continue;
    const auto file = MappedFile::open(folder / name);
    if (!file) return std::nullopt;
    if (find_modules(file->bytes()).empty()) continue;
    if (matches_wheel_hash(hash, {sha256(file->bytes())}) != true) return std::nullopt;
    package.files.push_back(folder / name);
  }
  return package;
}

}  // namespace

std::optional<NewPackage> installed_package_of(const std::string& path) {
  fs::path folder = path;
  for (int depth = 0; depth < kMaxDepth && folder.has_relative_path(); ++depth) {
    folder = folder.parent_path();
    const std::string name = fs::path(path).lexically_relative(folder);
    if (const auto record = find_record(folder, name))
      return unchanged_package(folder, *record, name);
  }
  return std::nullopt;
}

}  // namespace cuwarden
