#include "explain/kernel_map.h"

#include "base/text.h"
#include "explain/wording.h"
#include "gpucode/anonymous_names.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxSquares = 480;

// A square for several kernels shows the last of these that any of them is in.
enum State : uint8_t { kSame, kGone, kAdded, kChanged, kMining };

struct SquareStyle {
  std::string_view style;
  std::string_view words;
  std::string_view mark;  // So that colour is not the only difference.
};

constexpr std::array<SquareStyle, 5> kLooks = {{{"same", "with the same code", ""},
                                                {"gone", "gone", "−"},
                                                {"added", "new", "+"},
                                                {"changed", "changed", "≠"},
                                                {"mining", "with mining traits", "!"}}};

std::map<std::string, State> states_of(const Explanation& explanation) {
  const bool is_compared = explanation.nearest && explanation.nearest->difference;
  std::map<std::string, State> states;
  for (const std::string& name : explanation.kernels) states[name] = is_compared ? kSame : kAdded;
  if (is_compared) {
    const KernelChanges& changes = explanation.nearest->difference->kernels;
    for (const std::string& name : changes.removed) states[name] = kGone;
    for (const std::string& name : changes.added) states[name] = kAdded;
    for (const std::string& name : changes.changed) states[name] = kChanged;
  }
  for (const MiningTrait& trait : explanation.seen.traits) {
    const auto found = states.find(valid_utf8(stable_name(trait.kernel)));
    if (found != states.end()) found->second = kMining;
  }
  return states;
}

Html square(State state, const std::string& title) {
  const SquareStyle& look = kLooks.at(state);
  if (title.empty()) return tag("i", look.style, look.mark);
  return Html::element("i", {{"class", std::string(look.style)}, {"title", title}}, look.mark);
}

}  // namespace

Html kernel_map(const Explanation& explanation) {
  // Without a comparison, the kernels of a module that has a relative cannot be called new.
  const bool lacks_comparison = explanation.nearest && !explanation.nearest->difference;
  if (!explanation.was_read || lacks_comparison || explanation.has_run_out ||
      explanation.kind == name_of(VerdictKind::kRevoked)) {
    return {};
  }
  const std::map<std::string, State> states = states_of(explanation);
  if (states.empty()) return {};
  const size_t per_square = (states.size() + kMaxSquares - 1) / kMaxSquares;
  std::array<size_t, kLooks.size()> counts{};
  Html squares;
  for (auto kernel = states.begin(); kernel != states.end();) {
    auto shown = kernel;
    for (size_t i = 0; i < per_square && kernel != states.end(); ++i, ++kernel) {
      ++counts.at(kernel->second);
      if (kernel->second > shown->second) shown = kernel;
    }
    // The names of hundreds of unchanged kernels would be most of the page.
    squares += square(shown->second, shown->second == kSame ? "" : kernel_text(shown->first));
  }
  Html legend;
  for (const State state : {kMining, kChanged, kAdded, kGone, kSame}) {
    if (counts.at(state) == 0) continue;
    legend +=
        tag("span", square(state, "") + fmt::format("{} {}", counted(counts.at(state), "kernel"),
                                                    kLooks.at(state).words));
  }
  if (per_square > 1) legend += tag("span", fmt::format("Each square is {} kernels.", per_square));
  return tag("figure", tag("div", "map", squares) + tag("figcaption", legend));
}

}  // namespace cuwarden
