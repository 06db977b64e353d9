#include "base/tell.h"
#include "cli/commands.h"

namespace cuwarden {

Result<int> verify_signature(const VerifySignatureOptions& options) {
  const auto refuse = [](const Error& error) {
    tell(error.message);
    return kExitFindings;
  };
  const TrustedKeys keys = TRY(TrustedKeys::read(options.trusted_keys));
  const BaselineBytes bytes = TRY(BaselineBytes::read(options.baseline));
  const auto signature = read_signature(options.baseline);
  const auto signer = signature ? keys.signer_of(bytes.digest, *signature).about(options.baseline)
                                : signature.error();
  if (!signer) return refuse(signer.error());
  const BaselineFile file =
      TRY(BaselineFile::parse(bytes, options.baseline, {}).about(options.baseline));
  const Status current = check_not_expired(file);
  if (!current) return refuse(current.error());
  tell(fmt::format("{}: it was signed with the key of {}", options.baseline, *signer));
  return kExitClean;
}

}  // namespace cuwarden
