#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "base/buffer.h"
#include "base/json_reader.h"
#include "baseline/baseline.h"

namespace cuwarden {

// How the error ends when a file comes from a later release.
inline constexpr std::string_view kUpgradeAdvice = "upgrade cuwarden";

// A baseline as read from disk. A run needs few of its records, so each is parsed at first use, and
// the kernel detail, which is far larger, stays packed until a mismatch needs explaining. Threads
// may share it.
class BaselineFile {
 public:
  static Result<BaselineFile> open(const std::string& path);
  static Result<BaselineFile> parse(std::string bytes, std::string path = {});

  // Where its user knows it to be, or to have been.
  const std::string& path() const { return path_; }
  Bytes bytes() const { return bytes_; }
  const Digest& digest() const { return digest_; }
  const BaselineHeader& header() const { return header_; }
  const std::set<Revocation>& revocations() const { return revocations_; }

  // These give records without their kernel detail, and pass over any that is malformed.
  const ModuleRecord* find(const Digest& digest) const;
  void for_each_module(const std::function<void(const Digest&, const ModuleRecord&)>& visit) const;

  using DetailVisitor = std::function<void(const Digest&, const ModuleRecord&, ModuleDetail)>;
  Status for_each_detail(const DetailVisitor& visit) const;
  // Far quicker, for a few modules. Those that it does not have are left out.
  Result<std::map<Digest, ModuleDetail>> details_of(const std::set<Digest>& digests) const;
  Result<Baseline> read_whole() const;

 private:
  struct ModuleLine {
    Digest digest;
    size_t start;  // In `module_text_`.
    size_t size;
    mutable std::unique_ptr<const ModuleRecord> record;
  };

  BaselineFile() = default;

  const ModuleLine* line_of(const Digest& digest) const;
  Status read_trust();
  Status add_module_line(std::string_view line);
  Result<const ModuleRecord*> record_of(const ModuleLine& line) const;

  std::string path_;
  std::string bytes_;
  Digest digest_{};
  BaselineHeader header_;
  std::set<Revocation> revocations_;
  Buffer module_text_;
  std::vector<ModuleLine> modules_;

  struct Parser {
    std::mutex mutex;
    JsonDocument document;
  };
  std::unique_ptr<Parser> parser_ = std::make_unique<Parser>();
};

using SharedBaseline = std::shared_ptr<const BaselineFile>;

Result<std::string> read_baseline_bytes(const std::string& path);
Result<Baseline> read_baseline(const std::string& path);

// The same baseline always gives the same bytes.
Result<std::string> encode_baseline(const Baseline& baseline);
// As it would be read back.
Result<SharedBaseline> as_file(const Baseline& baseline);

}  // namespace cuwarden
