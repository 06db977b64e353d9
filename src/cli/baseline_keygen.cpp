#include <filesystem>

#include "base/atomic_file.h"
#include "base/tell.h"
#include "baseline/signature.h"
#include "cli/commands.h"

namespace cuwarden {

Result<int> keygen(const KeygenOptions& options) {
  std::filesystem::path beside = options.key;
  if (beside.extension() == ".pem" || beside.extension() == ".key") beside.replace_extension();
  const std::string public_path = options.public_key.value_or(beside.string() + ".pub");
  if (std::filesystem::absolute(public_path).lexically_normal() ==
      std::filesystem::absolute(options.key).lexically_normal()) {
    return fail("the private and the public key need files of their own");
  }
  for (const std::string& path : {options.key, public_path}) {
    struct stat status {};
    if (lstat(path.c_str(), &status) == 0)
      return fail("{} exists, and a key is never overwritten", path);
    TRY(check_writable(path));
  }
  const Key key = TRY(Key::generate());
  TRY(write_atomically(options.key, TRY(key.private_pem()), 0600));
  TRY(write_atomically(public_path, TRY(key.public_pem())));
  tell(fmt::format("wrote the private key {}, to keep secret, and the public key {}, for --trust",
                   options.key, public_path));
  return kExitClean;
}

}  // namespace cuwarden
