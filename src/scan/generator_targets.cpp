#include "scan/generator_targets.h"

#include <algorithm>
#include <filesystem>

#include "base/tell.h"
#include "base/text.h"
#include "baseline/generator_check.h"
#include "platform/mapped_file.h"
#include "scan/generator_files.h"
#include "scan/records.h"
#include "scan/scanned_generators.h"

namespace cuwarden {
namespace {

using Role = GeneratorFile::Role;

// As a scan names what lies in an archive or a container image.
constexpr std::string_view kInsideArchive = "!/";

// A folder or a part of an archive, which only a scan can look into.
bool needs_scan(const std::string& target) {
  std::error_code ignored;
  return std::filesystem::is_directory(target, ignored) ||
         (target.find(kInsideArchive) != std::string::npos &&
          !std::filesystem::exists(target, ignored));
}

Result<std::vector<GeneratorFile>> find_by_scan(std::string target) {
  while (target.size() > 1 && target.ends_with('/')) target.pop_back();
  Scanned scanned = TRY(scan_records({.paths = {target.substr(0, target.find(kInsideArchive))},
                                      .follow_links = true,
                                      .finds_generators = true}));
  std::vector<GeneratorFile>& files = scanned.generators;
  const auto is_named = [&](const GeneratorFile& file) {
    return file.role != Role::kAssembler && approval_target(file) == target;
  };
  if (std::none_of(files.begin(), files.end(), is_named)) {
    return fail(
        "{} is not Triton's package, nor a generator that a scan knows; name SITE_PACKAGES/triton, "
        "or the file that a finding shows as its caller",
        target);
  }
  std::erase_if(files, [&](const GeneratorFile& file) {
    const bool is_below = target == "." || file.path.starts_with(target + "/");
    return !is_named(file) && !(file.role == Role::kAssembler && is_below);
  });
  return std::move(files);
}

Result<GeneratorFile> examine_file(const std::string& path) {
  const MappedFile file = TRY(MappedFile::open(path));
  GeneratorFile found =
      recognise_generator(path, file.bytes()).value_or(GeneratorFile{Role::kCompiler});
  found.path = path;
  if (found.has_digest()) found.digest = sha256(file.bytes());
  if (found.role == Role::kTriton)
    return fail("{}: to approve Triton, name its package, {}", path, approval_target(found));
  if (found.role == Role::kAssembler) return found;
  TRY(check_generator(path, file.bytes()).about(path));
  if (!names_load_call(file.bytes())) {
    tell(
        fmt::format("warning: {} names none of the driver's load calls, so it may not be the "
                    "file that a finding shows as its caller",
                    path));
  }
  if (found.digest == Digest{}) found.digest = sha256(file.bytes());
  TRY(file.check_unchanged().about(path));
  return found;
}

}  // namespace

Result<std::map<Digest, Source>> approvals_of_generators(const std::vector<std::string>& targets,
                                                         const Source& review) {
  std::vector<GeneratorFile> files;
  for (const std::string& target : targets) {
    if (target.starts_with("sha256:") || target.starts_with("alert:"))
      return fail("a generator must be looked into, so give its file instead of {}", target);
    if (!needs_scan(target)) {
      files.push_back(TRY(examine_file(target)));
      continue;
    }
    for (GeneratorFile& file : TRY(find_by_scan(target))) files.push_back(std::move(file));
  }
  std::set<std::string> assemblers;
  for (const GeneratorFile& file : files) {
    if (file.role == Role::kAssembler) assemblers.insert(file.version);
  }
  std::map<Digest, Source> generators;
  bool has_triton = false;
  for (const GeneratorFile& file : files) {
    if (file.role == Role::kAssembler) continue;
    Source& approval = generators[file.digest] = review;
    approval.path = valid_utf8(approval_target(file));
    if (file.role != Role::kTriton) continue;
    if (assemblers.empty())
      return fail("{} has no ptxas of its own; name the one that it runs too", approval.path);
    has_triton = true;
    approval.kind = kTritonGenerator;
    approval.assemblers = assemblers;
  }
  if (!assemblers.empty() && !has_triton)
    return fail(
        "ptxas loads nothing, so it cannot be a generator; name it beside Triton's package");
  return generators;
}

Result<Digest> digest_of_generator(const std::string& target) {
  if (needs_scan(target)) {
    for (const GeneratorFile& file : TRY(find_by_scan(target))) {
      if (file.role != Role::kAssembler) return file.digest;
    }
  }
  const MappedFile file = TRY(MappedFile::open(target));
  return sha256(file.bytes());
}

}  // namespace cuwarden
