#include "base/text.h"
#include "gpucode/demangle.h"
#include "output/diff_output.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxShownKernels = 3;
constexpr size_t kMaxShownName = 160;

std::vector<std::string> describe_traits(const std::vector<MiningTrait>& traits) {
  std::map<std::string_view, std::vector<std::string_view>> signs;
  for (const MiningTrait& trait : traits) signs[trait.kernel].push_back(trait.sign);
  std::vector<std::string> lines;
  for (const auto& [kernel, found] : signs) {
    if (lines.size() == kMaxShownKernels) {
      lines.push_back("and " + counted(signs.size() - kMaxShownKernels, "more kernel"));
      break;
    }
    lines.push_back(shorten(demangle(std::string(kernel)), kMaxShownName) + ": " +
                    join(found, "; "));
  }
  return lines;
}

ReviewPoint describe_concern(const Concern& concern) {
  const Source& source = concern.source;
  const std::string package = source.package + " " + source.version;
  const std::string path = source.path.empty() ? "memory" : source.path;
  ReviewPoint point;
  if (concern.is_altered_file()) {
    point.headline = fmt::format("Altered file: {} differs from the record of {}", path, package);
  } else {
    point.headline =
        "New mining traits in " + path + (source.package.empty() ? "" : " (" + package + ")");
    point.details = describe_traits(concern.traits);
  }
  const auto& approval = concern.approval;
  point.details.push_back(fmt::format(
      "the {} {} {}", concern.is_altered_file() ? "file" : "module", digest_text(concern.digest),
      approval ? fmt::format("was approved by {}: {}", approval->by, approval->reason)
               : "is not approved"));
  return point;
}

}  // namespace

std::vector<ReviewPoint> describe_review(const Review& review) {
  std::vector<ReviewPoint> points;
  points.reserve(review.concerns.size());
  for (const Concern& concern : review.concerns) points.push_back(describe_concern(concern));
  if (review.has_unsearched_past) {
    points.push_back(
        {"The earlier baseline has modules that were never searched, so it may have had such "
         "traits too"});
  }
  if (review.unsearched != 0) {
    points.push_back({fmt::format("Never searched for mining traits: {}",
                                  counted(review.unsearched, "new module")),
                      {"a scan searches the files that it is given; a learned run, an approval by "
                       "digest and older releases of cuwarden do not"}});
  }
  if (!review.opaque.empty()) {
    ReviewPoint& point = points.emplace_back(ReviewPoint{
        "New modules with images that cannot be searched for mining traits, such as NVVM IR"});
    for (const auto& [package, count] : review.opaque)
      point.details.push_back(fmt::format("{} in {}", counted(count, "module"), package));
  }
  if (review.same_traits != 0) {
    points.push_back({fmt::format("The same mining traits as before: {}",
                                  counted(review.same_traits, "rebuilt module"))});
  }
  return points;
}

}  // namespace cuwarden
