#include "gpucode/anonymous_names.h"

#include "base/multi_search.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::string_view kDigits = "0123456789";
constexpr size_t kHashSize = 8;
constexpr size_t kMaxSuffixSize = 20;

enum Form : size_t { kNamespace, kInternal, kStatic, kFormCount };
constexpr std::array<std::string_view, kFormCount> kMarkers = {"_GLOBAL__N__", "_INTERNAL_",
                                                               "__nv_static_"};
constexpr std::array<std::string_view, kFormCount> kStableForms = {"12_GLOBAL__N_1", "9_INTERNAL",
                                                                   ""};

struct Occurrence {
  Form form = kNamespace;
  size_t start = 0;
  size_t end = 0;
  std::string_view id;
  std::string_view kept;  // The part of the id that comes from the source.
};

bool is_hash(std::string_view text) {
  return text.size() == kHashSize && consists_of(text, kHexDigits);
}

// Takes "<number>_".
std::optional<size_t> take_length(std::string_view& text) {
  const size_t end = text.substr(0, 4).find('_');
  if (end == std::string_view::npos || text.starts_with('0')) return std::nullopt;
  const auto length = parse_number<size_t>(text.substr(0, end));
  text.remove_prefix(end + 1);
  return length;
}

std::optional<std::string_view> kept_part(std::string_view id) {
  if (!consume(id, "_") || !is_hash(id.substr(0, kHashSize))) return std::nullopt;
  id.remove_prefix(kHashSize);
  if (!consume(id, "_")) return std::nullopt;
  std::string_view rest = id;
  const auto name_size = take_length(rest);
  if (!name_size || rest.size() < *name_size + 2 || rest[*name_size] != '_') return std::nullopt;
  const std::string_view suffix = rest.substr(*name_size + 1);
  if (suffix.size() > kMaxSuffixSize || !std::all_of(rest.begin(), rest.end(), is_word_character)) {
    return std::nullopt;
  }
  const bool random = suffix.size() > kHashSize + 1 && is_hash(suffix.substr(0, kHashSize)) &&
                      suffix[kHashSize] == '_' &&
                      consists_of(suffix.substr(kHashSize + 1), kDigits);
  return random ? id.substr(0, id.size() - suffix.size()) : id;
}

std::optional<Occurrence> with_id(Occurrence occurrence, std::string_view text, size_t id_start,
                                  size_t id_end) {
  if (id_start >= id_end || id_end > text.size()) return std::nullopt;
  occurrence.id = text.substr(id_start, id_end - id_start);
  const auto kept = kept_part(occurrence.id);
  if (!kept) return std::nullopt;
  occurrence.kept = *kept;
  occurrence.end = id_end;
  return occurrence;
}

// __nv_static_<length>_<id>_
std::optional<Occurrence> parse_static(std::string_view text, size_t marker) {
  std::string_view rest = text.substr(marker + kMarkers[kStatic].size());
  const auto length = take_length(rest);
  if (!length || rest.size() <= *length || rest[*length] != '_') return std::nullopt;
  const size_t id_start = text.size() - rest.size();
  auto found = with_id({kStatic, marker, 0, {}, {}}, text, id_start, id_start + *length);
  if (found) ++found->end;
  return found;
}

// <length>_GLOBAL__N_<id> or <length>_INTERNAL<id>. The name before may end in digits too, but
// only one length can fit the id, as its suffix is short.
std::optional<Occurrence> parse_mangled(Form form, std::string_view text, size_t marker,
                                        size_t earliest) {
  for (const size_t digits : {2, 3}) {
    if (marker < earliest + digits || text[marker - digits] == '0') continue;
    const auto length = parse_number<size_t>(text.substr(marker - digits, digits));
    if (!length) continue;
    const size_t id_start = marker + kMarkers.at(form).size() - 1;
    if (auto found =
            with_id({form, marker - digits, 0, {}, {}}, text, id_start, marker + *length)) {
      return found;
    }
  }
  return std::nullopt;
}

// Calls `visit(text before it, occurrence)` from left to right, and returns the text after the
// last.
template <class Visit>
std::string_view for_each_id(std::string_view text, Visit visit) {
  size_t done = 0;
  size_t from = 0;
  while (const auto marker = search_any<kMarkers>(text, from)) {
    const auto form = static_cast<Form>(marker->needle);
    const auto found = form == kStatic ? parse_static(text, marker->offset)
                                       : parse_mangled(form, text, marker->offset, done);
    if (found) {
      visit(text.substr(done, found->start - done), *found);
      done = found->end;
    }
    from = std::max(done, marker->offset + 1);
  }
  return text.substr(done);
}

}  // namespace

void AnonymousIds::add_text(DigestInput& input, std::string_view text) {
  std::string key;
  const auto rest = for_each_id(text, [&](std::string_view before, const Occurrence& found) {
    key = found.id;
    const uint64_t number = numbers_.try_emplace(key, numbers_.size()).first->second;
    input.bytes(before).number(found.form + 1).number(number).bytes(found.kept);
  });
  input.bytes(rest).number(0);
}

std::string stable_name(std::string_view name) {
  std::string stable;
  const auto rest = for_each_id(name, [&](std::string_view before, const Occurrence& found) {
    stable.append(before).append(kStableForms.at(found.form));
  });
  return stable.append(rest);
}

}  // namespace cuwarden
