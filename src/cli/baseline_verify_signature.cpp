#include "baseline/signature.h"
#include "cli/baselines.h"
#include "output/terminal.h"

namespace cuwarden {

Result<int> verify_signature(const VerifySignatureOptions& options) {
  const auto refuse = [](const Error& error) {
    tell(error.message);
    return kExitFindings;
  };
  const TrustedKeys keys = TRY(TrustedKeys::read(options.trusted_keys));
  std::string bytes = TRY(read_baseline_bytes(options.baseline));
  const auto signer = keys.signer_of(options.baseline, bytes);
  if (!signer) return refuse(signer.error());
  const BaselineFile file = TRY(BaselineFile::parse(std::move(bytes)).about(options.baseline));
  const Status current = check_not_expired(options.baseline, file.header());
  if (!current) return refuse(current.error());
  tell(fmt::format("{}: it was signed with the key of {}", options.baseline, *signer));
  return kExitClean;
}

}  // namespace cuwarden
