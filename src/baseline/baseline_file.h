#pragma once

#include <functional>

#include "baseline/baseline.h"

namespace cuwarden {

// A baseline as read from disk. Its trust records are parsed at once; its kernel detail, which is
// far larger, stays packed until a mismatch needs explaining.
class BaselineFile {
 public:
  static Result<BaselineFile> open(const std::string& path);
  static Result<BaselineFile> parse(std::string bytes);

  const Digest& digest() const { return digest_; }
  // Without kernel detail.
  const Baseline& trust() const { return trust_; }

  using DetailVisitor = std::function<void(const Digest&, const ModuleRecord&, ModuleDetail)>;
  Status for_each_detail(const DetailVisitor& visit) const;
  Result<Baseline> read_whole() const;

 private:
  BaselineFile() = default;

  std::string bytes_;
  Digest digest_{};
  Baseline trust_;
  uint64_t trust_lines_ = 0;
};

Result<std::string> read_baseline_bytes(const std::string& path);
Result<Baseline> read_baseline(const std::string& path);

// The same baseline always gives the same bytes.
Result<std::string> encode_baseline(const Baseline& baseline);

}  // namespace cuwarden
