#include "scan/tree.h"

#include <fnmatch.h>

#include "base/text.h"
#include "unpack/member.h"

namespace cuwarden {

void Node::note(const Status& outcome) {
  if (outcome) return;
  if (is_cannot_open(outcome.error())) return note_unopened(outcome.error().message);
  faults.push_back(outcome.error().message);
}

std::string normal_path(std::string_view path) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : split(path, "/")) {
    if (part == ".." && !parts.empty() && parts.back() != "..") {
      parts.pop_back();
    } else if (part != ".") {
      parts.push_back(part);
    }
  }
  return join(parts, "/");
}

namespace {

bool matches(std::string_view typed, const std::string& path) {
  // As a shell completes a folder's name.
  consume(typed, "./");
  if (typed.size() > 1 && typed.ends_with('/')) typed.remove_suffix(1);
  const std::string pattern(typed);
  size_t start = 0;
  do {
    if (fnmatch(pattern.c_str(), path.c_str() + start, FNM_LEADING_DIR) == 0) return true;
    start = path.find('/', start) + 1;
  } while (start != 0);
  return false;
}

}  // namespace

bool is_excluded(const ScanOptions& options, const std::string& path) {
  return std::ranges::any_of(options.excludes,
                             [&](const std::string& pattern) { return matches(pattern, path); });
}

bool is_excluded_as_shown(const ScanOptions& options, const std::string& path) {
  return std::ranges::any_of(options.excludes, [&](const std::string& pattern) {
    return pattern.find("!/") != std::string::npos && (matches(pattern, path) || pattern == path);
  });
}

}  // namespace cuwarden
