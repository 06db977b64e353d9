#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/result.h"
#include "gpucode/module_reader.h"

namespace cuwarden {

struct ScanOptions {
  std::vector<std::string> excludes;  // Shell patterns.
  bool follow_links = false;
  unsigned threads = 1;
  bool finds_generators = false;
  bool checks_package_records = false;  // It costs a pass over each file that has GPU code.
};

struct ModuleSighting {
  uint64_t offset = 0;
  Format format = Format::kOther;
  uint64_t size = 0;
  std::optional<Digest> digest;  // Missing if there is a fault.
  std::optional<Digest> packed;  // The digest of its zstd frame, if the file keeps it in one.
  std::string fault;
};

struct Package {
  std::string name;
  std::string version;

  auto operator<=>(const Package&) const = default;
};

struct FileWithCode {
  std::string path;  // "outer.whl!/inner.so" inside an archive or a container image.
  Package package;
  std::vector<ModuleSighting> modules;
};

// A file that makes GPU code at run time.
struct GeneratorFile {
  enum class Role {
    kOwnOperators,  // A library that builds only its own kernels.
    kTorch,         // It builds its own, and a user's too.
    kCompiler,      // A library that compiles the user's program and loads the result.
    kTriton,        // It compiles the user's program, and leaves the loading to others.
    kAssembler,     // ptxas, which has a `version` in place of a `digest`.
  };
  Role role;
  Digest digest{};
  std::string version;
  std::string path;
  Package package;

  bool has_digest() const { return role != Role::kAssembler; }
  bool builds_own_operators() const { return role == Role::kOwnOperators || role == Role::kTorch; }
};

struct FileUnlikeRecord {
  std::string path;
  Package package;  // Whose record it differs from.
  Digest digest{};
};

struct PathNote {
  std::string path;
  std::string message;

  auto operator<=>(const PathNote&) const = default;
};

// All is sorted by path, so it does not depend on threads or on the order of folders.
struct ScanResult {
  std::vector<FileWithCode> files;
  std::vector<GeneratorFile> generators;
  std::vector<PathNote> unread;    // Damaged or out of reach. They may hold unseen GPU code.
  std::vector<PathNote> unopened;  // So may these, which are packed in a way that cannot be read.
  std::vector<PathNote> other_vendors;  // Files with code for GPUs that are not NVIDIA's.
  std::vector<PathNote> skipped;        // Devices, links and the like.
  uint64_t excluded = 0;
  // With `checks_package_records`:
  std::vector<FileUnlikeRecord> altered;
  uint64_t compared = 0;  // How many of `files` have a digest on record.

  // For whoever vouches for all of the input. A baseline that lacks some code only trusts less.
  void count_unopened_as_unread();
};

// Decides which modules are looked into, and takes what is in them. It is called from many threads.
class ModuleCollector {
 public:
  struct Unpacked {
    Digest digest;
    uint64_t size;
  };

  virtual ~ModuleCollector() = default;
  // The module that a zstd frame is known to hold, which spares unpacking it.
  virtual std::optional<Unpacked> recognise_packed(const Digest& packed) = 0;
  // False for a module that is known by its digest alone.
  virtual bool wants(const Digest& digest) = 0;
  // `reader` is the calling thread's.
  virtual void take(const Digest& digest, Bytes bytes, ModuleReader& reader) = 0;
};

struct ScanProgress {
  std::atomic<uint64_t> files_found{0};
  std::atomic<uint64_t> files_opened{0};
  std::atomic<uint64_t> modules{0};
};

// Finds the GPU code in files, folders, archives, container images, "docker://" references and "-",
// which is standard input. Nothing is run, and nothing is unpacked onto disk.
Result<ScanResult> scan_paths(const std::vector<std::string>& paths, const ScanOptions& options,
                              ModuleCollector& collector, ScanProgress& progress);

}  // namespace cuwarden
