#include "agent/last_good.h"

#include <unistd.h>

#include "alerts/state_folder.h"
#include "base/atomic_file.h"
#include "base/json_writer.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxIndexSize = 64 << 20;

std::string folder_in(const std::string& state_folder) {
  return state_folder + "/last-good";
}

}  // namespace

Result<LastGood> read_last_good(const std::string& state_folder, const TrustedKeys& keys) {
  const DigestFolder copies(folder_in(state_folder));
  const std::string path = copies.folder() + "/index.json";
  LastGood last_good;
  if (access(path.c_str(), F_OK) != 0) return last_good;
  TRY(make_private_folder(copies.folder()));
  JsonDocument document;
  const JsonObject index = TRY(document.parse(TRY(read_file(path, kMaxIndexSize))).about(path));
  for (const JsonObject& release : index.objects("serials")) {
    last_good.serials.note({std::string(release.text("workload")),
                            std::string(release.text("release")), release.number("serial")});
  }
  for (const JsonObject& kept : index.objects("baselines")) {
    std::string signature(kept.text("signature").size() / 2, '\0');
    from_hex(kept.text("signature"), signature.data(), signature.size());
    auto bytes = copies.read(parse_digest(kept.text("digest")).value_or(Digest{}));
    if (!bytes) continue;
    auto copy = parse_signed(std::string(kept.text("path")), std::move(*bytes), signature, keys);
    if (copy) last_good.baselines.push_back(std::move(*copy));
  }
  TRY(document.check().about(path));
  return last_good;
}

Status write_last_good(const std::string& state_folder, const LastGood& last_good) {
  const DigestFolder copies(folder_in(state_folder));
  TRY(make_private_folder(copies.folder()));
  JsonLine index;
  index.objects("serials", last_good.serials.highest, [&](const auto& release) {
    index.field("workload", release.first.first).field("release", release.first.second);
    index.field("serial", release.second);
  });
  std::vector<std::string> digests;
  Status copied = Ok{};
  index.objects("baselines", last_good.baselines, [&](const SignedBaseline& baseline) {
    const BaselineFile& file = *baseline.file;
    index.field("path", file.path())
        .field("digest", digests.emplace_back(digest_text(file.digest())));
    index.field("signature", to_hex(baseline.signature));
    if (copies.read(file.digest())) return;
    if (Status put = copies.put(file.digest(), file.bytes()); !put) copied = std::move(put);
  });
  // The serials are kept even where there is no room for a copy.
  TRY(write_atomically(copies.folder() + "/index.json", index.finish(), 0600));
  copies.remove_all_but(digests);
  return copied;
}

}  // namespace cuwarden
