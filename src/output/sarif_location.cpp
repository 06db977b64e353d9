#include "output/sarif_location.h"

#include <fmt/core.h>

#include <climits>

#include "base/text.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInsideArchive = "!/";

// GitHub shows no result that is located through a link.
fs::path without_links(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(path, error);
  return error ? path.lexically_normal() : resolved;
}

// A colon is encoded too, as it would make a scheme of the first name.
std::string percent_encoded(std::string_view path) {
  std::string encoded;
  for (const char c : path) {
    if (is_word_character(c) || std::string_view("/-.~").find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

// One of several container images in an archive reads "outer.tar@label!/inner.so".
bool may_end_file_name(std::string_view rest) {
  return rest.empty() || rest.starts_with(kInsideArchive) || rest.starts_with('@');
}

}  // namespace

SarifLocator::SarifLocator(const fs::path& root, const std::string& fallback)
    : root_(without_links(root)), fallback_uri_(uri_of(fallback)) {}

SarifLocation SarifLocator::locate(std::string_view path) const {
  const size_t first_inner = std::min(path.find(kInsideArchive), path.size());
  // Real names can hold "!" and "@" too, so the disk decides where the file's name ends.
  if (path.substr(0, first_inner) != "-") {
    for (size_t end = std::min<size_t>(path.size(), PATH_MAX); end > 0; --end) {
      std::error_code ignored;
      if (may_end_file_name(path.substr(end)) &&
          fs::is_regular_file(root_ / path.substr(0, end), ignored)) {
        return {uri_of(path.substr(0, end)), std::string(path.substr(end)), end == path.size()};
      }
    }
  }
  return {fallback_uri_, std::string(first_inner < path.size() ? path.substr(first_inner) : path)};
}

std::string SarifLocator::uri_of(const fs::path& file) const {
  const fs::path absolute = without_links(root_ / file);
  const fs::path relative = absolute.lexically_relative(root_);
  if (relative.empty() || *relative.begin() == "..")
    return "file://" + percent_encoded(absolute.native());
  return percent_encoded(relative.native());
}

}  // namespace cuwarden
