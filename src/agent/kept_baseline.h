#pragma once

#include <mutex>

#include "baseline/editions.h"

namespace cuwarden {

// A baseline that the agent has accepted. A node may have hundreds, of 10 MB each, and use few, so
// its modules stay on disk until somebody opens it. Threads may share it.
class KeptBaseline : public std::enable_shared_from_this<KeptBaseline> {
 public:
  // Given keys, it refuses bytes that none of them has signed, before it parses them.
  static Result<std::shared_ptr<KeptBaseline>> check(std::string path, BaselineBytes bytes,
                                                     std::string_view signature,
                                                     const TrustedKeys& keys);

  const std::string& path() const { return path_; }
  const Digest& digest() const { return digest_; }
  uint64_t size() const { return size_; }
  const BaselineHeader& header() const { return summary_.header; }
  const std::set<Revocation>& revocations() const { return summary_.revocations; }

  // From memory, from its copy or from its path, whichever still has the very bytes.
  Result<BaselineBytes> read() const;
  // It shares memory with the `others`.
  Result<SharedBaseline> open(std::vector<SharedBaseline> others) const;

  // It holds its bytes until one of these is called.
  void note_copy(std::string path);
  void drop_bytes();
  bool has_copy() const;
  bool holds_bytes() const;

  // Never false for a module that it lists, and seldom true for another. The first call reads the
  // baseline through, unless `index_modules` has.
  bool may_list(const Digest& module) const;
  void index_modules() const;

 private:
  KeptBaseline() = default;

  std::string path_;
  Digest digest_{};
  uint64_t size_ = 0;
  BaselineSummary summary_;

  mutable std::mutex mutex_;
  std::optional<BaselineBytes> bytes_;
  std::string copy_;

  mutable std::once_flag modules_indexed_;
  mutable std::optional<std::vector<uint32_t>> module_hashes_;  // Sorted.
};

using KeptBaselines = std::vector<std::shared_ptr<KeptBaseline>>;

}  // namespace cuwarden
