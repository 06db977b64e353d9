#include "model/fingerprint.h"

#include "base/text.h"
#include "model/owner.h"
#include "model/severity.h"

namespace cuwarden {
namespace {

std::string owner_anywhere(const Process& process) {
  Owner owner = owner_of(process);
  owner.container.clear();
  return owner.text();
}

// Mining traits and revocations concern one module. Any other finding may be one of thousands that
// an upgrade of a library or a compiler brings.
std::string subject_of(const ModuleFacts& module, const Process& process, bool is_about_module) {
  if (is_about_module && module.digest) return digest_text(*module.digest);
  return comes_from_library(module, process) ? module.path : process.exe;
}

}  // namespace

Digest digest_of_parts(std::initializer_list<Bytes> parts) {
  Sha256 hash;
  for (const Bytes part : parts) hash.add(bytes_of(part.size())).add(part);
  return hash.digest();
}

std::string key_of(std::initializer_list<std::string_view> parts) {
  return to_hex(bytes_of(digest_of_parts(parts)).substr(0, 12));
}

std::string without_numbers(std::string_view text) {
  std::string words(text);
  std::erase_if(words, is_digit);
  return words;
}

bool comes_from_library(const ModuleFacts& module, const Process& process) {
  const std::string_view name = std::string_view(module.path).substr(module.path.rfind('/') + 1);
  return module.origin == Origin::kMapping &&
         (name.find(".so") != std::string_view::npos || module.path == process.exe);
}

std::string fingerprint_of(const LoadEvent& finding) {
  const Verdict& verdict = finding.verdict;
  const bool is_about_module = !verdict.traits.empty() || verdict.kind == VerdictKind::kRevoked;
  return key_of({verdict.workload, name_of(verdict.kind), name_of(severity_of(verdict)),
                 owner_anywhere(finding.process),
                 subject_of(finding.module, finding.process, is_about_module)});
}

std::string outage_fingerprint() {
  return key_of({"outage"});
}

std::string fingerprint_of(const Gap& gap) {
  if (gap.outage) return outage_fingerprint();
  const Process process = gap.process.value_or(Process());
  const Severity severity = severity_of(gap);
  std::string subject;
  if (!gap.module) {
    if (gap.kind != GapKind::kLost) subject = without_numbers(gap.reason) + gap.path;
  } else if (severity != Severity::kLow) {
    subject = subject_of(*gap.module, process, severity == Severity::kCritical);
  }
  return key_of(
      {gap.workload, name_of(gap.kind), name_of(severity), owner_anywhere(process), subject});
}

}  // namespace cuwarden
