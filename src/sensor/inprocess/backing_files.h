#pragma once

// Most of what a job loads lies unchanged in its libraries' files. There it can be hashed once for
// all ranks, and after the process has gone on.

#include <sys/stat.h>

#include <map>
#include <memory>
#include <mutex>

#include "base/fair_queue.h"
#include "base/sha256.h"
#include "platform/proc.h"

namespace cuwarden {

// A local file that has not changed since before the run. Threads may share it.
class BackingFile {
 public:
  BackingFile(FileDescriptor file, const struct stat& status)
      : file_(std::move(file)), opened_(status) {}

  // Whether it still is as it was opened, and has that range.
  bool still_holds(uint64_t offset, uint64_t size) const;
  // These fail if the file has been written to.
  Result<Digest> digest_of(uint64_t offset, uint64_t size);
  Status read(char* into, uint64_t offset, uint64_t size) const;

 private:
  friend class BackingFiles;

  struct Range {
    std::mutex mutex;
    std::optional<Digest> digest;
  };

  Status read_unchecked(char* into, uint64_t offset, uint64_t size) const;
  Status check_unwritten() const;
  void hash_all_modules(const std::atomic<bool>& is_ending);

  const FileDescriptor file_;
  const struct stat opened_;
  std::mutex mutex_;
  std::map<std::pair<uint64_t, uint64_t>, Range> ranges_;
  std::atomic<uint64_t> uses_{0};
};

// Those of a whole run. Each stays open while a process uses it, so that no other file can come to
// have its numbers. Threads may share it.
class BackingFiles {
 public:
  ~BackingFiles() { is_ending_ = true; }

  // Null for a file that can change without a trace, or that has changed lately.
  std::shared_ptr<BackingFile> open(pid_t pid, const Mapping& mapping);
  // Call it for each load that has to wait for its digest. It has another thread hash what the job
  // is likely to wait for next: the file's other modules, or all of a generator.
  void hash_ahead(const std::shared_ptr<BackingFile>& file, bool is_generator);

 private:
  const Time started_ = now();
  std::mutex mutex_;
  std::map<std::pair<dev_t, ino_t>, std::weak_ptr<BackingFile>> files_;
  std::atomic<bool> is_ending_{false};
  FairQueue ahead_{2};
};

struct FileBytes {
  std::shared_ptr<BackingFile> file;
  uint64_t offset = 0;
};

// Tells where one process's memory is still the bytes of a file. The process must be waiting.
class UnpatchedMemory {
 public:
  UnpatchedMemory(pid_t pid, BackingFiles& files) : pid_(pid), files_(files) {}

  std::optional<FileBytes> find(const Mapping& mapping, uint64_t address, uint64_t size);

 private:
  bool has_own_pages(uint64_t address, uint64_t size);

  pid_t pid_;
  BackingFiles& files_;
  FileDescriptor page_map_;
  std::map<std::tuple<dev_t, uint64_t, std::string>, std::shared_ptr<BackingFile>> used_;
};

}  // namespace cuwarden
