#include "baseline/records.h"
#include "output/diff_output.h"

namespace cuwarden {
namespace {

std::string concern_line(const Concern& concern) {
  JsonLine line;
  line.field("type", concern.is_altered_file() ? "altered_file" : "mining_traits");
  line.field("digest", digest_text(concern.digest));
  line.object("source", [&] { write_source(line, concern.source); });
  if (!concern.is_altered_file()) write_traits(line, concern.traits);
  if (const auto& approval = concern.approval)
    line.object("approval", [&] { write_source(line, *approval); });
  return line.finish();
}

std::string package_line(const PackageDiff& package, bool with_kernels) {
  JsonLine line;
  line.field("type", "package").field("name", package.name);
  line.values("old_versions", package.old_versions).values("new_versions", package.new_versions);
  line.object("modules", [&] {
    const PackageDiff::Modules& modules = package.modules;
    line.field("same", modules.same).field("replaced", modules.replaced);
    line.field("equivalent", modules.equivalent).field("only_data", modules.only_data);
    line.field("added", modules.added).field("removed", modules.removed);
  });
  const PackageDiff::Kernels& kernels = package.kernels;
  line.object("kernels", [&] {
    line.field("same", kernels.same).field("changed", kernels.changed.size());
    line.field("added", kernels.added.size()).field("removed", kernels.removed.size());
  });
  line.values("added_archs", package.added_archs).values("removed_archs", package.removed_archs);
  if (with_kernels) {
    line.object("kernel_names", [&] {
      line.values("changed", kernels.changed)
          .values("added", kernels.added)
          .values("removed", kernels.removed);
    });
  }
  return line.finish();
}

std::string decision_line(std::string_view type, std::string_view change,
                          const Approval& approval) {
  JsonLine line;
  line.field("type", type).field("change", change).field("digest", digest_text(approval.first));
  write_source(line, approval.second);
  return line.finish();
}

std::string decision_line(std::string_view type, std::string_view change,
                          const Revocation& revocation) {
  JsonLine line;
  line.field("type", type).field("change", change).field("digest", digest_text(revocation.module));
  return line.field("by", revocation.by).field("reason", revocation.reason).finish();
}

template <class T>
std::string decision_lines(std::string_view type, const Changes<T>& changes) {
  std::string lines;
  for (const T& added : changes.added) lines += decision_line(type, "added", added);
  for (const T& removed : changes.removed) lines += decision_line(type, "removed", removed);
  return lines;
}

}  // namespace

std::string diff_json(const BaselineHeader& before, const BaselineHeader& after,
                      const BaselineDiff& diff, const Review& review, bool with_kernels) {
  JsonLine first;
  first.field("type", "diff").flag("same", diff.is_empty());
  first.object("old", [&] { write_header(first, before); });
  first.object("new", [&] { write_header(first, after); });
  first.object("review", [&] {
    first.field("unapproved", review.unapproved().size());
    first.field("same_traits", review.same_traits).field("unsearched", review.unsearched);
  });
  std::string lines = first.finish();
  for (const Concern& concern : review.concerns) lines += concern_line(concern);
  for (const PackageDiff& package : diff.packages) lines += package_line(package, with_kernels);
  return lines + decision_lines("approval", diff.approvals) +
         decision_lines("generator", diff.generators) +
         decision_lines("revocation", diff.revocations);
}

}  // namespace cuwarden
