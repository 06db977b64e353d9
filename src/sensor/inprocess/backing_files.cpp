#include "sensor/inprocess/backing_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "base/module_bytes.h"
#include "platform/file_digests.h"
#include "platform/host_elf.h"
#include "platform/mapped_file.h"
#include "sensor/inprocess/protocol.h"

#include "platform/processor.h"

namespace cuwarden {
namespace {

// File times are coarse, so a file that changed just now can change again without a trace.
constexpr std::chrono::milliseconds kSettlingTime(100);
// Small enough to stay in the processor's cache between the copy and the hash.
constexpr size_t kChunkSize = 64 << 10;
constexpr size_t kMaxFilesPerProcess = 64;
constexpr size_t kMaxRangesPerFile = 1 << 16;
// A job that loads lazily seldom takes this many from one file.
constexpr uint64_t kUsesOfEagerLoading = 48;
// The bits of /proc/PID/pagemap.
constexpr uint64_t kPresentOrSwapped = 3ULL << 62;
constexpr uint64_t kOfFile = 1ULL << 61;

bool operator==(const timespec& left, const timespec& right) {
  return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

Error changed() {
  return fail("its file was changed just after the call");
}

}  // namespace

bool BackingFile::still_holds(uint64_t offset, uint64_t size) const {
  struct stat status {};
  return fstat(file_.get(), &status) == 0 && status.st_ctim == opened_.st_ctim &&
         offset + size <= static_cast<uint64_t>(status.st_size);
}

Result<Digest> BackingFile::digest_of(uint64_t offset, uint64_t size) {
  Range unshared;
  std::unique_lock table(mutex_);
  Range& range = ranges_.size() < kMaxRangesPerFile ? ranges_[{offset, size}] : unshared;
  table.unlock();

  const std::lock_guard lock(range.mutex);
  if (range.digest) return *range.digest;
  Sha256 hash;
  std::array<char, kChunkSize> chunk;
  for (uint64_t done = 0; done < size; done += chunk.size()) {
    const size_t count = std::min(chunk.size(), size - done);
    TRY(read_unchecked(chunk.data(), offset + done, count));
    hash.add({chunk.data(), count});
  }
  TRY(check_unwritten());
  return range.digest.emplace(hash.digest());
}

Status BackingFile::read(char* into, uint64_t offset, uint64_t size) const {
  TRY(read_unchecked(into, offset, size));
  return check_unwritten();
}

Status BackingFile::read_unchecked(char* into, uint64_t offset, uint64_t size) const {
  for (uint64_t done = 0; done < size;) {
    const ssize_t count =
        pread(file_.get(), into + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) return system_error("its file cannot be read");
    if (count == 0) return changed();
    done += std::max<ssize_t>(count, 0);
  }
  return Ok{};
}

// Deleting or linking the file moves its change time too, but does no harm.
Status BackingFile::check_unwritten() const {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0 || !(status.st_mtim == opened_.st_mtim)) return changed();
  if (status.st_ctim == opened_.st_ctim || status.st_nlink != opened_.st_nlink) return Ok{};
  return changed();
}

void BackingFile::hash_all_modules(const std::atomic<bool>& is_ending) {
  const auto mapped = MappedFile::open(own_descriptor_path(file_.get()));
  const Bytes bytes = mapped ? mapped->bytes() : Bytes();
  for (const FileRange& section : HostElf(bytes).fatbin_sections()) {
    const Bytes within = bytes.substr(0, section.offset + section.size);
    // Zeros pad each module.
    for (size_t at = section.offset;
         !is_ending && (at = within.find_first_not_of('\0', at)) != Bytes::npos;) {
      const auto module = leading_module(within.substr(at));
      if (!module || module->empty()) break;
      if (module->size() > protocol::kMaxSentUnasked) (void)digest_of(at, module->size());
      at += module->size();
    }
  }
}

void BackingFiles::hash_ahead(const std::shared_ptr<BackingFile>& file, bool is_generator) {
  const uint64_t uses = ++file->uses_;
  if (uses == 1 && is_generator)
    ahead_.post_optional(0, [file] { FileDigests::of_this_process().of(file->file_.get()); });
  if (uses == kUsesOfEagerLoading)
    ahead_.post_optional(1, [this, file] { file->hash_all_modules(is_ending_); });
}

std::shared_ptr<BackingFile> BackingFiles::open(pid_t pid, const Mapping& mapping) {
  FileDescriptor file = open_mapped_file(pid, mapping);
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !shows_every_change(file.get())) return nullptr;
  // Writing through a mapping moves the time only once for each page, so it must be an old one.
  const auto changed_at = std::chrono::seconds(status.st_ctim.tv_sec) +
                          std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  if (changed_at + kSettlingTime > started_.time_since_epoch()) return nullptr;

  const std::lock_guard lock(mutex_);
  std::erase_if(files_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<BackingFile>& place = files_[{status.st_dev, status.st_ino}];
  std::shared_ptr<BackingFile> shared = place.lock();
  if (!shared) place = shared = std::make_shared<BackingFile>(std::move(file), status);
  return shared;
}

std::optional<FileBytes> UnpatchedMemory::find(const Mapping& mapping, uint64_t address,
                                               uint64_t size) {
  if (mapping.path.empty() || mapping.is_shared || address + size > mapping.end)
    return std::nullopt;
  if (used_.size() > kMaxFilesPerProcess) used_.clear();
  const auto [entry, is_new] = used_.try_emplace({mapping.device, mapping.inode, mapping.path});
  if (is_new) entry->second = files_.open(pid_, mapping);
  FileBytes bytes{entry->second, mapping.offset + address - mapping.start};
  if (!bytes.file || !bytes.file->still_holds(bytes.offset, size) || has_own_pages(address, size))
    return std::nullopt;
  return bytes;
}

// A page of a private mapping stops being the file's when anything writes to it.
bool UnpatchedMemory::has_own_pages(uint64_t address, uint64_t size) {
  if (!page_map_)
    page_map_ = FileDescriptor(open(proc_path(pid_, "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  const uint64_t end = (address + size + kPageSize - 1) / kPageSize;
  std::array<uint64_t, 2048> room;
  for (uint64_t page = address / kPageSize; page < end; page += room.size()) {
    const std::span entries(room.data(), std::min(room.size(), end - page));
    const auto is_own = [](uint64_t bits) {
      return (bits & kPresentOrSwapped) != 0 && (bits & kOfFile) == 0;
    };
    if (pread(page_map_.get(), entries.data(), entries.size_bytes(),
              static_cast<off_t>(page * sizeof(uint64_t))) !=
            static_cast<ssize_t>(entries.size_bytes()) ||
        std::any_of(entries.begin(), entries.end(), is_own)) {
      return true;
    }
  }
  return false;
}

}  // namespace cuwarden
