#include "kubernetes/object_stream.h"

#include <algorithm>

namespace cuwarden {
namespace {

// etcd holds 1.5 MB of an object, and escapes can make that six times as long.
constexpr size_t kMaxObjectSize = 16 << 20;

}  // namespace

Status ObjectStream::feed(std::string_view text) {
  for (const char c : text) {
    const int before = depth_;
    if (is_escaped_) {
      is_escaped_ = false;
    } else if (is_in_string_) {
      is_escaped_ = c == '\\';
      is_in_string_ = c != '"';
    } else {
      is_in_string_ = c == '"';
      if (c == '{' || c == '[') ++depth_;
      if (c == '}' || c == ']') --depth_;
    }
    if (before < wanted_depth_ && depth_ == wanted_depth_) is_in_list_ = c == '[';
    const bool is_outside = !is_in_list_ || std::min(before, depth_) < wanted_depth_;
    if (is_outside) envelope_ += c;
    if (!is_outside && std::max(before, depth_) > wanted_depth_) object_ += c;
    if (object_.size() + envelope_.size() > kMaxObjectSize) return fail("an object is too large");
    if (!object_.empty() && depth_ == wanted_depth_) {
      const JsonObject object = TRY(document_.parse(object_));
      TRY(take_(object));
      object_.clear();
    }
  }
  return Ok{};
}

}  // namespace cuwarden
