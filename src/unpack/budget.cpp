#include "unpack/budget.h"

namespace cuwarden {
namespace {

// Real packages and layers unpack to less than ten times their size; a bomb to a thousand and more.
constexpr uint64_t kAlwaysAllowed = 256 << 20;
constexpr uint64_t kMaxRatio = 250;
// Container images have logs and preallocated files of zeros, which pack as well as any bomb. This
// many take a few seconds.
constexpr uint64_t kAllowedZeros = 2ULL << 30;
constexpr size_t kMinRunOfZeros = 4096;
constexpr uint64_t kMaxMembers = 5'000'000;
constexpr uint64_t kMaxEmptyMembers = 1'000'000;

}  // namespace

Status UnpackBudget::spend(uint64_t size) {
  // Only what has been read earns more, so that a bomb at the start of a large file stops early.
  const uint64_t spent = spent_ += size;
  if (spent <= kAlwaysAllowed + kMaxRatio * std::min<uint64_t>(packed_, file_size_)) return Ok{};
  return fail("it unpacks to more than {} times its size, as an archive bomb does", kMaxRatio);
}

Status UnpackBudget::spend_on(Bytes unpacked) {
  uint64_t zeros = 0;
  for (size_t at = 0; const auto run = slice(unpacked, at, kMinRunOfZeros); at += kMinRunOfZeros) {
    if (all_zero(*run)) zeros += kMinRunOfZeros;
  }
  TRY(spend_on_zeros(zeros));
  return spend(unpacked.size() - zeros);
}

Status UnpackBudget::spend_on_zeros(uint64_t size) {
  return spend((zeros_ += size) > kAllowedZeros ? size : 0);
}

Status UnpackBudget::count_member(bool is_empty) {
  if (++members_ > kMaxMembers)
    return fail("it has more than the limit of {} members", kMaxMembers);
  if (is_empty && ++empty_members_ > kMaxEmptyMembers)
    return fail("it has more than the limit of {} folders, links and empty files",
                kMaxEmptyMembers);
  return Ok{};
}

}  // namespace cuwarden
