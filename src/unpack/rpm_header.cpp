#include "unpack/rpm_header.h"

#include <endian.h>

namespace cuwarden {
namespace {

constexpr uint64_t kLeadSize = 96;
constexpr uint64_t kEntrySize = 16;
constexpr size_t kMaxTextSize = 256;
constexpr uint32_t kNameTag = 1000;
constexpr uint32_t kVersionTag = 1001;
constexpr uint32_t kReleaseTag = 1002;

// An introduction of one entry's size, then the entries, then their values.
class Header {
 public:
  Header(Bytes file, uint64_t offset) : file_(file), offset_(offset) {}

  uint64_t end() const { return values() + number(offset_ + 12); }

  std::string text(uint32_t tag) const {
    for (uint64_t at = offset_ + kEntrySize; at < std::min(values(), file_.size());
         at += kEntrySize) {
      const uint64_t value = values() + number(at + 8);
      if (number(at) == tag && value < file_.size())
        return std::string(up_to_nul(file_.substr(value, kMaxTextSize)));
    }
    return "";
  }

 private:
  uint64_t number(uint64_t at) const { return be32toh(read_at<uint32_t>(file_, at).value_or(0)); }
  uint64_t values() const { return offset_ + kEntrySize * (1 + number(offset_ + 8)); }

  Bytes file_;
  uint64_t offset_;
};

}  // namespace

std::optional<RpmName> read_rpm_name(Bytes start) {
  const Header signatures(start, kLeadSize);
  const Header header(start, (signatures.end() + 7) / 8 * 8);
  RpmName package{header.text(kNameTag), header.text(kVersionTag)};
  if (package.name.empty()) return std::nullopt;
  if (const std::string release = header.text(kReleaseTag); !release.empty())
    package.version += "-" + release;
  return package;
}

}  // namespace cuwarden
