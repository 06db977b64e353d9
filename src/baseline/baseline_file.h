#pragma once

#include <functional>
#include <memory>

#include "baseline/module_table.h"

namespace cuwarden {

// How the error ends when a file comes from a later release.
inline constexpr std::string_view kUpgradeAdvice = "upgrade cuwarden";

// The bytes of a baseline file, hashed once for its signature, its seal and its name.
struct BaselineBytes {
  static Result<BaselineBytes> read(const std::string& path);
  static BaselineBytes of(std::string bytes);

  std::shared_ptr<const std::string> all;
  Digest digest{};
  Digest digest_before_seal{};
};

// What is known of a baseline without its modules.
struct BaselineSummary {
  // For a sealed file without revocations, this reads only the first line.
  static Result<BaselineSummary> parse(const BaselineBytes& bytes);

  BaselineHeader header;
  std::set<Revocation> revocations;
};

// Far quicker than opening the baseline.
Result<std::vector<Digest>> module_digests_in(const BaselineBytes& bytes);

class BaselineFile;
class BaselineKernels;
using SharedBaseline = std::shared_ptr<const BaselineFile>;

// A baseline as read from disk. The kernel detail, which is most of it, stays packed until a
// mismatch needs explaining. Threads may share it.
class BaselineFile {
 public:
  using ByteReader = std::function<Result<BaselineBytes>()>;
  struct Savings {
    // With this it lets go of its bytes, and asks for them again when it needs them.
    ByteReader read_again;
    // It shares the memory of the modules that these have too.
    std::vector<SharedBaseline> others;
  };

  static Result<BaselineFile> open(const std::string& path);
  static Result<BaselineFile> parse(std::string bytes, std::string path = {});
  static Result<BaselineFile> parse(const BaselineBytes& bytes, std::string path, Savings savings);

  // Where its user knows it to be, or to have been.
  const std::string& path() const { return path_; }
  Result<BaselineBytes> read_bytes() const { return read_bytes_(); }
  uint64_t size() const { return size_; }
  const Digest& digest() const { return digest_; }
  const BaselineHeader& header() const { return summary_.header; }
  const std::set<Revocation>& revocations() const { return summary_.revocations; }
  const ModuleTable& modules() const { return *modules_; }
  // Built at the first call, so that a clean run never pays for it.
  const BaselineKernels& kernels() const;

  // These give records without their kernel detail, and pass over any that is malformed.
  const ModuleRecord* find(const Digest& digest) const;
  void for_each_module(const std::function<void(const Digest&, const ModuleRecord&)>& visit) const;

  // Gives each module's line of kernels, with the module's index.
  Status for_each_kernels_line(const std::function<Status(size_t, std::string_view)>& visit) const;
  // One module, with the detail from such a line.
  Result<ModuleRecord> whole_record(size_t index, std::string_view kernels_line,
                                    JsonDocument& document) const;
  // Those that it does not have are left out.
  Result<std::map<Digest, ModuleDetail>> details_of(const std::set<Digest>& digests) const;
  Result<Baseline> read_whole() const;

 private:
  BaselineFile() = default;

  std::string path_;
  ByteReader read_bytes_;
  uint64_t size_ = 0;
  Digest digest_{};
  BaselineSummary summary_;
  std::unique_ptr<ModuleTable> modules_ = std::make_unique<ModuleTable>();
  std::unique_ptr<std::once_flag> kernels_indexed_ = std::make_unique<std::once_flag>();
  mutable std::shared_ptr<const BaselineKernels> kernels_;
};

Result<Baseline> read_baseline(const std::string& path);

// The same baseline always gives the same bytes.
Result<std::string> encode_baseline(const Baseline& baseline);
// As it would be read back.
Result<SharedBaseline> as_file(const Baseline& baseline);

}  // namespace cuwarden
