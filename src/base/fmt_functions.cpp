// Debian has no static fmt library, and using it header-only everywhere doubles the build time. So
// the few functions that <fmt/core.h> leaves undefined are compiled here, once.

#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace cuwarden {

[[gnu::used]] const auto kKeepFormat =
    static_cast<std::string (*)(fmt::string_view, fmt::format_args)>(fmt::vformat);
[[gnu::used]] const auto kKeepAssertion = fmt::detail::assert_fail;

}  // namespace cuwarden
