#include "fleet/evidence_cache.h"

#include <filesystem>

#include "base/atomic_file.h"
#include "base/tell.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kKeptFor(30);

Result<DigestFolder> open_cache() {
  const char* named = getenv("XDG_CACHE_HOME");
  const char* home = getenv("HOME");
  const bool is_named = named != nullptr && named[0] == '/';
  if (!is_named && home == nullptr) return fail("neither XDG_CACHE_HOME nor HOME is set");
  const std::string path = (is_named ? named : std::string(home) + "/.cache") + "/cuwarden/fleet";
  TRY(make_private_folder(path));
  std::error_code error;
  for (fs::directory_iterator file(path, error), end; file != end; file.increment(error)) {
    std::error_code ignored;
    if (file->last_write_time(ignored) < fs::file_time_type::clock::now() - kKeptFor)
      fs::remove(file->path(), ignored);
  }
  return DigestFolder(path);
}

}  // namespace

const Result<DigestFolder>& EvidenceCache::folder() {
  if (!folder_ && !folder_.emplace(open_cache()))
    tell("warning: there is no folder for the evidence: " + folder_->error().message);
  return *folder_;
}

Result<std::string> EvidenceCache::download(const Digest& digest) {
  std::optional<std::string> bytes;
  TRY(postgres_.for_each("SELECT bytes FROM cuwarden.evidence WHERE digest = $1", {digest},
                         [&](PgRow row) { bytes = row.text(); }));
  if (!bytes) return fail("the fleet does not have its bytes");
  if (sha256(*bytes) != digest) return fail("the fleet's copy of it is damaged");
  return std::move(*bytes);
}

Result<std::string> EvidenceCache::bytes_of(const Digest& digest) {
  auto kept = folder() ? folder()->read(digest) : folder().error();
  return kept ? std::move(kept) : download(digest);
}

Result<std::string> EvidenceCache::path_of(const Digest& digest) {
  const DigestFolder files = TRY(folder());
  const std::string path = files.path_of(digest);
  if (!files.read(digest)) TRY(write_atomically(path, TRY(download(digest)), 0600));
  return path;
}

}  // namespace cuwarden
