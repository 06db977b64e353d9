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

bool is_excluded(const ScanOptions& options, const std::string& path) {
  for (const std::string& pattern : options.excludes) {
    size_t start = 0;
    do {
      if (fnmatch(pattern.c_str(), path.c_str() + start, FNM_LEADING_DIR) == 0) return true;
      start = path.find('/', start) + 1;
    } while (start != 0);
  }
  return false;
}

}  // namespace cuwarden
