#include "output/sarif_message.h"

#include <fmt/core.h>

#include "base/text.h"
#include "gpucode/demangle.h"

namespace cuwarden {
namespace {

// GitLab drops a result whose message has over 2,048 characters, and escaping can double these.
constexpr size_t kMaxMessage = 1000;
constexpr size_t kMaxPath = 400;
constexpr size_t kMaxReason = 240;
constexpr size_t kMaxName = 100;
constexpr size_t kMaxShownKernels = 3;

// Brackets make a link and braces a placeholder, and a name comes from whoever made the file.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : shorten(printable(text), kMaxMessage)) {
    if (c == '[' || c == ']' || c == '\\') safe += '\\';
    if (c == '{' || c == '}') safe += c;
    safe += c;
  }
  return safe;
}

std::string kernel_name(std::string_view mangled) {
  return shorten(demangle(mangled), kMaxName);
}

std::string list_kernels(std::string_view label, const std::vector<std::string>& kernels) {
  if (kernels.empty()) return "";
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(kernels.size(), kMaxShownKernels); ++i)
    names.push_back(kernel_name(kernels[i]));
  if (kernels.size() > names.size())
    names.push_back(fmt::format("and {} more", kernels.size() - names.size()));
  return fmt::format(" {}: {}.", label, join(names, "; "));
}

std::string describe_finding(const ModuleFacts& module, const Verdict& verdict,
                             std::string_view place, std::string_view details) {
  std::string text = fmt::format("{} module {}: {}.", name_of(verdict.kind), place,
                                 shorten(verdict.reason, kMaxReason));
  text[0] = static_cast<char>(std::toupper(text[0]));
  if (module.digest) {
    text += fmt::format(" Module: {} ({}, {}).", digest_text(*module.digest),
                        name_of(module.format), counted(module.size, "byte"));
  }
  if (!verdict.traits.empty()) {
    const MiningTrait& first = verdict.traits.front();
    text += fmt::format(" Mining trait: {}, in {}.", first.sign, kernel_name(first.kernel));
  }
  text += details;
  const KernelChanges& changes = verdict.changes;
  const std::string changed = list_kernels("Changed", changes.changed) +
                              list_kernels("New", changes.added) +
                              list_kernels("Gone", changes.removed);
  text += changed.empty() ? list_kernels("Kernels", verdict.kernels) : changed;
  if (verdict.nearest) text += fmt::format(" Nearest: {}.", digest_text(*verdict.nearest));
  return escaped(text);
}

}  // namespace

std::string sarif_message(const FileEvent& finding) {
  std::string details = fmt::format(" Offset: {}.", finding.offset);
  if (!finding.package.empty())
    details +=
        fmt::format(" Package: {}.", shorten(finding.package + " " + finding.version, kMaxName));
  return describe_finding(finding.module, finding.verdict,
                          "in " + shorten(finding.module.path, kMaxPath), details);
}

std::string sarif_message(const LoadEvent& finding) {
  const std::string& program = finding.process.exe;
  return describe_finding(
      finding.module, finding.verdict, "from " + shorten(describe_origin(finding.module), kMaxPath),
      program.empty() ? "" : fmt::format(" Loaded by: {}.", shorten(program, kMaxName)));
}

std::string sarif_message(std::string_view heading, std::string_view path,
                          std::string_view reason) {
  return escaped(fmt::format("{}: {}{}{}.", heading, shorten(path, kMaxPath),
                             path.empty() ? "" : ": ", reason));
}

}  // namespace cuwarden
