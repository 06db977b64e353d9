#include "base/atomic_file.h"
#include "base/tell.h"
#include "cli/commands.h"

namespace cuwarden {

Result<int> sign(const SignOptions& options) {
  const Key key = TRY(Key::read_private(options.key));
  const BaselineFile file = TRY(BaselineFile::open(options.baseline));
  const std::string path = signature_path(options.baseline);
  TRY(write_atomically(path, TRY(key.sign(file.digest()))));
  warn_if_incomplete(file);
  if (const Status current = check_not_expired(file); !current) {
    tell("warning: " + current.error().message);
  }
  tell(fmt::format("signed {} as {}", digest_text(file.digest()), path));
  return kExitClean;
}

}  // namespace cuwarden
