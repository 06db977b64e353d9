#include "agent/kept_baseline.h"

#include <random>

#include "base/file.h"

namespace cuwarden {
namespace {

// With a factor that no tenant knows, none can make modules that have every baseline opened.
uint32_t short_hash_of(const Digest& module) {
  static const uint64_t kFactor =
      uint64_t{std::random_device()()} << 32 | std::random_device()() | 1;
  return abbreviate(module) * kFactor >> 32;
}

}  // namespace

Result<std::shared_ptr<KeptBaseline>> KeptBaseline::check(std::string path, BaselineBytes bytes,
                                                          std::string_view signature,
                                                          const TrustedKeys& keys) {
  if (!keys.empty()) TRY(keys.signer_of(bytes.digest, signature));
  std::shared_ptr<KeptBaseline> kept(new KeptBaseline);
  kept->summary_ = TRY(BaselineSummary::parse(bytes));
  kept->path_ = std::move(path);
  kept->digest_ = bytes.digest;
  kept->size_ = bytes.all->size();
  kept->bytes_ = std::move(bytes);
  return kept;
}

Result<BaselineBytes> KeptBaseline::read() const {
  std::unique_lock lock(mutex_);
  if (bytes_) return *bytes_;
  const std::array<std::string, 2> places = {copy_, path_};
  lock.unlock();
  for (const std::string& place : places) {
    // Opening a FIFO would block for good.
    auto bytes = open_regular_file(place) ? BaselineBytes::read(place) : Error{};
    if (bytes && bytes->digest == digest_) return bytes;
  }
  return fail("it has changed or gone, and the state folder has no whole copy of it");
}

Result<SharedBaseline> KeptBaseline::open(std::vector<SharedBaseline> others) const {
  const auto read_again = [self = shared_from_this()] { return self->read(); };
  return std::make_shared<const BaselineFile>(
      TRY(BaselineFile::parse(TRY(read()), path_, {read_again, std::move(others)})));
}

void KeptBaseline::note_copy(std::string path) {
  const std::lock_guard lock(mutex_);
  copy_ = std::move(path);
  bytes_.reset();
}

void KeptBaseline::drop_bytes() {
  const std::lock_guard lock(mutex_);
  bytes_.reset();
}

bool KeptBaseline::has_copy() const {
  const std::lock_guard lock(mutex_);
  return !copy_.empty();
}

bool KeptBaseline::holds_bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_.has_value();
}

void KeptBaseline::index_modules() const {
  std::call_once(modules_indexed_, [this] {
    const auto bytes = read();
    const auto digests = bytes ? module_digests_in(*bytes) : bytes.error();
    if (!digests) return;
    std::vector<uint32_t> hashes(digests->size());
    std::ranges::transform(*digests, hashes.begin(), short_hash_of);
    std::ranges::sort(hashes);
    module_hashes_ = std::move(hashes);
  });
}

bool KeptBaseline::may_list(const Digest& module) const {
  index_modules();
  return !module_hashes_ || std::ranges::binary_search(*module_hashes_, short_hash_of(module));
}

}  // namespace cuwarden
