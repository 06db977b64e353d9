#include "scan/scanned_generators.h"

#include "base/tell.h"
#include "base/text.h"
#include "baseline/baseline_file.h"
#include "scan/tree.h"

namespace cuwarden {

namespace {

using Role = GeneratorFile::Role;

// It may be, after --append.
bool is_approved(const Digest& generator, const std::string& baseline_path) {
  const auto baseline = BaselineFile::open(baseline_path);
  return baseline &&
         std::any_of(baseline->header().generators.begin(), baseline->header().generators.end(),
                     [&](const Approval& approval) { return approval.first == generator; });
}

}  // namespace

std::set<Approval> own_operator_generators(const ScanResult& scanned) {
  std::set<Approval> generators;
  for (const GeneratorFile& file : scanned.generators) {
    if (!file.builds_own_operators()) continue;
    generators.emplace(
        file.digest, Source{.how = std::string(kScanned),
                            .path = valid_utf8(file.path),
                            .package = valid_utf8(file.package.name),
                            .version = valid_utf8(file.package.version),
                            .kind = std::string(file.role == Role::kTorch ? kTorchGenerator : "")});
  }
  return generators;
}

void tell_generators(const ScanResult& scanned, const std::set<Approval>& recorded,
                     const std::string& baseline_path) {
  std::set<std::string> names;
  for (const auto& [digest, source] : recorded) names.emplace(file_name_of(source.path));
  if (!names.empty()) {
    tell(fmt::format(
        "recorded as generators, for the operators of their own that they build at run time: {}; "
        "--no-generators leaves them out",
        join(names, ", ")));
  }
  for (const GeneratorFile& file : scanned.generators) {
    if ((file.role != Role::kTriton && file.role != Role::kCompiler) ||
        is_approved(file.digest, baseline_path)) {
      continue;
    }
    tell(fmt::format(
        "{} compiles the job's own program, so its code is a finding until you list it, or run: "
        "cuwarden baseline approve {} --generator {} --reason WHY",
        file.role == Role::kTriton ? "Triton" : "XLA", shell_word(baseline_path),
        shell_word(approval_target(file))));
  }
}

std::string_view approval_target(const GeneratorFile& file) {
  std::string_view folder = folder_of(file.path);
  if (file.role != Role::kTriton || !folder.ends_with("_C/")) return file.path;
  folder.remove_suffix(std::min(folder.size(), std::string_view("/_C/").size()));
  return folder.empty() ? "." : folder;
}

}  // namespace cuwarden
