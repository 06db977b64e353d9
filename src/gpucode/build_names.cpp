#include "gpucode/build_names.h"

#include "base/multi_search.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kInductorPrefix = "triton_";
// Kernels get the first, and variables the second.
constexpr std::array<std::string_view, 2> kClangMarkers = {"__intern__", "__static__"};
// clang writes 64 bits without leading zeros.
constexpr size_t kMinHashSize = 8;
constexpr size_t kMaxHashSize = 16;
constexpr size_t kMaxCounterSize = 8;
// With a longer one, hostile text could make the search for it quadratic.
constexpr size_t kMaxInductorNameSize = 512;

// How many characters from `at` on are among `allowed`, counted to just past `limit`.
size_t run_length(std::string_view text, size_t at, std::string_view allowed, size_t limit) {
  const std::string_view run = text.substr(std::min(at, text.size()), limit + 1);
  return std::min(run.find_first_not_of(allowed), run.size());
}

// "triton_poi_fused_add_3"
bool is_inductor_name(std::string_view name) {
  const std::string_view counter = name.substr(name.rfind('_') + 1);
  return name.starts_with(kInductorPrefix) && name.size() <= kMaxInductorNameSize &&
         counter.size() <= kMaxCounterSize && consists_of(counter, kDigits);
}

// The size of the ABI tag "B<length>v<counter>" at `at`, or 0. Another tag always follows it.
size_t numba_tag_size(std::string_view text, size_t at) {
  const size_t digits = run_length(text, at + 3, kDigits, kMaxCounterSize);
  const bool fits = digits != 0 && digits <= kMaxCounterSize && text[at] == 'B' &&
                    static_cast<size_t>(text[at + 1] - '0') == digits + 1 && text[at + 2] == 'v' &&
                    text.substr(at + 3 + digits).starts_with('B');
  return fits ? 3 + digits : 0;
}

bool is_numba_name(std::string_view name) {
  if (!name.starts_with("_Z")) return false;
  for (size_t at = name.find('B'); at != std::string_view::npos; at = name.find('B', at + 1)) {
    if (numba_tag_size(name, at) != 0) return true;
  }
  return false;
}

// The size of the hash after the marker at `at`, or 0.
size_t clang_hash_size(std::string_view text, size_t at) {
  const std::string_view marker = text.substr(at, kClangMarkers[0].size());
  if (marker != kClangMarkers[0] && marker != kClangMarkers[1]) return 0;
  const size_t size = run_length(text, at + marker.size(), "0123456789abcdef", kMaxHashSize);
  return size >= kMinHashSize && size <= kMaxHashSize ? size : 0;
}

}  // namespace

BuildNames::BuildNames(const std::vector<Kernel>& kernels) : is_code2_(true) {
  if (kernels.size() != 1) return;
  has_numba_rule_ = is_numba_name(kernels.front().name);
  if (is_inductor_name(kernels.front().name)) inductor_kernel_ = kernels.front().name;
}

std::optional<BuildNames::Part> BuildNames::inductor_counter_at(std::string_view text,
                                                                size_t at) const {
  if (inductor_kernel_.empty() || !text.substr(at).starts_with(inductor_kernel_))
    return std::nullopt;
  const size_t end = at + inductor_kernel_.size();
  if (end < text.size() && is_digit(text[end])) return std::nullopt;
  return Part{kInductorCounter, at + inductor_kernel_.rfind('_') + 1, end};
}

std::optional<BuildNames::Part> BuildNames::find(std::string_view text, size_t from) const {
  if (!is_code2_) return std::nullopt;
  const bool has_counter = has_numba_rule_ || !inductor_kernel_.empty();
  for (size_t at = from; at < text.size(); ++at) {
    if (!has_counter) {
      // Nearly all images come this way, so it skips to the next marker.
      const auto marker = search_any<kClangMarkers>(text, at);
      if (!marker) break;
      at = marker->offset;
    }
    if (text[at] == '_') {
      const size_t start = at + kClangMarkers[0].size();
      if (const size_t size = clang_hash_size(text, at))
        return Part{kClangHash, start, start + size};
    } else if (text[at] == 'B' && has_numba_rule_) {
      if (const size_t size = numba_tag_size(text, at)) return Part{kNumbaCounter, at, at + size};
    } else if (text[at] == kInductorPrefix.front()) {
      if (const auto counter = inductor_counter_at(text, at)) return counter;
    }
  }
  return std::nullopt;
}

void BuildNames::add_text(DigestInput& input, std::string_view text) {
  size_t done = 0;
  while (const auto part = find(text, done)) {
    const std::string value(text.substr(part->start, part->end - part->start));
    anonymous_ids_.add_text(input, text.substr(done, part->start - done));
    input.number(part->form).number(numbers_.try_emplace(value, numbers_.size()).first->second);
    done = part->end;
  }
  anonymous_ids_.add_text(input, text.substr(done));
  if (is_code2_) input.number(0);
}

}  // namespace cuwarden
