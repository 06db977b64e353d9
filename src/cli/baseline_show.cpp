#include "base/text.h"
#include "baseline/baseline_file.h"
#include "baseline/records.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "gpucode/demangle.h"

namespace cuwarden {
namespace {

// A longer list would push the summary off the screen.
constexpr size_t kListedUnasked = 20;

std::string row(std::string_view label, std::string_view text) {
  return text.empty() ? "" : fmt::format("{:<11} {}\n", label, printable(text));
}

std::string describe_source(const Source& source) {
  std::string text = source.how + ": " + (source.path.empty() ? "memory" : source.path);
  if (!source.package.empty()) text += fmt::format(" ({} {})", source.package, source.version);
  if (!source.by.empty()) text += fmt::format(", by {}: {}", source.by, source.reason);
  if (source.until) text += ", until " + time_text(*source.until);
  return text;
}

std::string describe_kind(const Source& generator) {
  if (generator.kind == kTorchGenerator) return "; only for PyTorch's own operators";
  return generator.assemblers.empty() ? "" : "; with ptxas " + join(generator.assemblers, " or ");
}

std::string describe_module(const Digest& digest, const ModuleRecord& record, bool with_kernels) {
  std::set<std::string> archs;
  for (const ImageIdentity& image : record.images) archs.insert(image.arch);
  std::string text =
      fmt::format("\n{}\n  {}, {}, {}, {}\n", digest_text(digest), name_of(record.format),
                  counted(record.size, "byte"), counted(record.detail.names.size(), "kernel"),
                  archs.empty() ? "no images" : printable(join(archs, " ")));
  for (const Source& source : record.sources)
    text += "  " + printable(describe_source(source)) + "\n";
  for (const MiningTrait& trait : record.traits)
    text +=
        printable(fmt::format("  mining? {}, in {}", trait.sign, demangle(trait.kernel))) + "\n";
  if (!with_kernels) return text;
  for (const std::string& name : record.detail.names)
    text += "    " + printable(demangle(name)) + "\n";
  return text;
}

std::string summarise_concerns(const Baseline& baseline) {
  std::string text;
  size_t unsearched = 0;
  for (const auto& [digest, record] : baseline.modules) {
    if (!record.traits.empty())
      text +=
          row("mining?", digest_text(digest) + ", " + describe_source(*record.sources.rbegin()));
    if (!record.was_searched && !baseline.header.has_altered_file(digest)) ++unsearched;
  }
  for (const auto& [file, source] : baseline.header.altered_files)
    text += row("altered", digest_text(file) + ", " + describe_source(source));
  if (unsearched != 0)
    text += row("unsearched", counted(unsearched, "module") + ", never searched for mining traits");
  return text;
}

std::string summarise(const Digest& digest, const Baseline& baseline) {
  size_t images = 0;
  size_t kernels = 0;
  std::map<std::string, size_t> packages;
  for (const auto& [module, record] : baseline.modules) {
    images += record.images.size();
    kernels += record.detail.names.size();
    std::set<std::string> holders;
    for (const Source& source : record.sources) {
      if (!source.package.empty()) holders.insert(source.package + " " + source.version);
    }
    for (const std::string& holder : holders) ++packages[holder];
  }
  const BaselineHeader& header = baseline.header;
  std::string text = row("workload", header.workload) + row("release", header.release);
  if (header.serial) text += row("serial", std::to_string(*header.serial));
  if (header.expires) text += row("expires", time_text(*header.expires));
  text += row("digest", digest_text(digest)) + row("scheme", kCodeScheme);
  text += row("driver", join(header.drivers, ", ")) + row("gpu", join(header.gpus, ", "));
  text += row("holds", fmt::format("{}, {}, {}", counted(baseline.modules.size(), "module"),
                                   counted(images, "image"), counted(kernels, "kernel")));
  text += summarise_concerns(baseline);
  for (const auto& [name, count] : packages)
    text += row("package", name + ": " + counted(count, "module"));
  for (const std::string& reason : header.incomplete) text += row("incomplete", reason);
  for (const auto& [file, source] : header.generators)
    text += row("generator",
                digest_text(file) + ", " + describe_source(source) + describe_kind(source));
  for (const Revocation& revoked : baseline.revocations) {
    text += row("revoked", fmt::format("{}, by {}: {}", digest_text(revoked.module), revoked.by,
                                       revoked.reason));
  }
  return text;
}

Status print_records(const Baseline& baseline, bool with_kernels) {
  TRY(print(header_line(baseline, LineUse::kShow)));
  for (const auto& [digest, record] : baseline.modules) TRY(print(module_line(digest, record)));
  for (const Revocation& revocation : baseline.revocations) TRY(print(revocation_line(revocation)));
  if (!with_kernels) return Ok{};
  for (const auto& [digest, record] : baseline.modules)
    TRY(print(kernels_line(digest, record.detail)));
  return Ok{};
}

}  // namespace

Result<int> show_baseline(const ShowOptions& options) {
  const BaselineFile file = TRY(BaselineFile::open(options.baseline));
  const Baseline baseline = TRY(file.read_whole().about(options.baseline));
  if (options.json) {
    TRY(print_records(baseline, options.kernels));
    return kExitClean;
  }
  TRY(print(summarise(file.digest(), baseline)));
  if (options.modules || options.kernels || baseline.modules.size() <= kListedUnasked) {
    for (const auto& [digest, record] : baseline.modules) {
      TRY(print(describe_module(digest, record, options.kernels)));
    }
  }
  return kExitClean;
}

}  // namespace cuwarden
