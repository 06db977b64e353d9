#include "base/text.h"
#include "gpucode/demangle.h"
#include "output/diff_output.h"

namespace cuwarden {
namespace {

// Names come from the scanned files. With "<!--" one could hide the lines after it from a reviewer.
std::string plain(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (std::string_view("<[`*&").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string change(const std::string& before, const std::string& after) {
  if (before == after) return plain(after);
  return plain(before.empty() ? "none" : before) + " → " + plain(after.empty() ? "none" : after);
}

std::string describe_header(const BaselineHeader& before, const BaselineHeader& after) {
  std::string text = "Baseline of " + change(before.workload, after.workload);
  const auto add = [&](std::string_view label, auto text_of) {
    if (!text_of(before).empty() || !text_of(after).empty()) {
      text += fmt::format(", {} {}", label, change(text_of(before), text_of(after)));
    }
  };
  add("release", [](const BaselineHeader& header) { return header.release; });
  add("serial", [](const BaselineHeader& header) {
    return header.serial ? std::to_string(*header.serial) : "";
  });
  add("expiry", [](const BaselineHeader& header) {
    return header.expires ? time_text(*header.expires) : "";
  });
  return text + "\n\n";
}

std::string list_review(const Review& review) {
  std::string text;
  for (const ReviewPoint& point : describe_review(review)) {
    text += "- " + plain(point.headline) + "\n";
    for (const std::string& detail : point.details) text += "  - " + plain(detail) + "\n";
  }
  return text.empty() ? "" : "Review first:\n\n" + text + "\nAll changes:\n\n";
}

std::string title_of(const PackageDiff& package) {
  const std::string versions =
      change(join(package.old_versions, ", "), join(package.new_versions, ", "));
  return plain(package.name) + (versions.empty() ? "" : " " + versions);
}

// "2 modules replaced, 1 added": the noun once, and no zeros.
std::string list_counts(std::string_view noun,
                        const std::vector<std::pair<size_t, std::string>>& counts) {
  std::vector<std::string> parts;
  for (const auto& [count, what] : counts) {
    if (count != 0)
      parts.push_back((parts.empty() ? counted(count, noun) : std::to_string(count)) + " " + what);
  }
  return join(parts, ", ");
}

std::string describe_modules(const PackageDiff::Modules& modules) {
  std::vector<std::string> kinds;
  if (modules.equivalent != 0) kinds.push_back(fmt::format("{} equivalent", modules.equivalent));
  if (modules.only_data != 0)
    kinds.push_back(fmt::format("{} where only data differs", modules.only_data));
  return list_counts(
      "module",
      {{modules.replaced, kinds.empty() ? "replaced" : "replaced (" + join(kinds, ", ") + ")"},
       {modules.added, "added"},
       {modules.removed, "removed"},
       {modules.same, "the same"}});
}

std::string list_kernels(std::string_view label, const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names)
    text += fmt::format("  - {}: {}\n", label, plain(demangle(name)));
  return text;
}

std::string describe_package(const PackageDiff& package, bool with_kernels) {
  const PackageDiff::Kernels& kernels = package.kernels;
  std::string text =
      fmt::format("- {}: {}; {} new, {} changed, {} the same", title_of(package),
                  describe_modules(package.modules), counted(kernels.added.size(), "kernel"),
                  kernels.changed.size(), kernels.same);
  if (!kernels.removed.empty()) text += fmt::format(", {} gone", kernels.removed.size());
  if (!package.added_archs.empty()) text += "; adds " + plain(join(package.added_archs, ", "));
  if (!package.removed_archs.empty()) text += "; drops " + plain(join(package.removed_archs, ", "));
  text += "\n";
  if (!with_kernels) return text;
  return text + list_kernels("new", kernels.added) + list_kernels("changed", kernels.changed) +
         list_kernels("gone", kernels.removed);
}

std::string describe_decision(std::string_view what, const Digest& digest, const std::string& by,
                              const std::string& reason, const std::optional<Time>& until = {}) {
  return fmt::format("- {} {}, by {}{}: {}\n", what, digest_text(digest), plain(by),
                     until ? ", until " + time_text(*until) : "", plain(reason));
}

std::string describe_generator(std::string_view what, const Digest& digest, const Source& source) {
  const std::string named = fmt::format("{} {},", what, plain(source.path));
  return source.how == kScanned
             ? fmt::format("- {} {}, as a scan found it\n", named, digest_text(digest))
             : describe_decision(named, digest, source.by, source.reason, source.until);
}

}  // namespace

std::string diff_markdown(const BaselineHeader& before, const BaselineHeader& after,
                          const BaselineDiff& diff, const Review& review, bool with_kernels) {
  std::string text = describe_header(before, after) + list_review(review);
  for (const std::string& reason : after.incomplete)
    text += "- The new baseline is incomplete: " + plain(reason) + "\n";
  std::vector<std::string> unchanged;
  for (const PackageDiff& package : diff.packages) {
    if (package.has_same_modules()) {
      unchanged.push_back(title_of(package));
    } else {
      text += describe_package(package, with_kernels);
    }
  }
  for (const auto& [digest, source] : diff.approvals.added) {
    text += describe_decision("Approved", digest, source.by, source.reason, source.until);
  }
  for (const auto& [digest, source] : diff.approvals.removed) {
    text +=
        describe_decision("No longer approved:", digest, source.by, source.reason, source.until);
  }
  for (const auto& [digest, source] : diff.generators.added) {
    text +=
        describe_generator(source.kind == kTorchGenerator ? "Trusts the stock operators built by"
                                                          : "Trusts all code generated by",
                           digest, source);
  }
  for (const auto& [digest, source] : diff.generators.removed)
    text += describe_generator("No longer a generator:", digest, source);
  for (const Revocation& revoked : diff.revocations.added) {
    text += describe_decision("Revoked", revoked.module, revoked.by, revoked.reason);
  }
  for (const Revocation& revoked : diff.revocations.removed) {
    text += describe_decision("No longer revoked:", revoked.module, revoked.by, revoked.reason);
  }
  if (diff.is_empty()) text += "- Both trust the same modules.\n";
  if (!unchanged.empty()) text += "- The same GPU code: " + join(unchanged, ", ") + "\n";
  return text;
}

}  // namespace cuwarden
