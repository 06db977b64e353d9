#include "agent/last_good.h"

#include <unistd.h>

#include "base/atomic_file.h"
#include "base/json_writer.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxIndexSize = 64 << 20;

}  // namespace

Result<LastGood::Index> LastGood::read_index() const {
  const std::string path = copies_.folder() + "/index.json";
  Index index;
  if (access(path.c_str(), F_OK) != 0) return index;
  TRY(make_private_folder(copies_.folder()));
  JsonDocument document;
  const JsonObject all = TRY(document.parse(TRY(read_file(path, kMaxIndexSize))).about(path));
  for (const JsonObject& release : all.objects("serials")) {
    index.serials.note({std::string(release.text("workload")), std::string(release.text("release")),
                        release.number("serial")});
  }
  for (const JsonObject& kept : all.objects("baselines")) {
    std::string signature(kept.text("signature").size() / 2, '\0');
    from_hex(kept.text("signature"), signature.data(), signature.size());
    index.baselines.push_back({std::string(kept.text("path")),
                               parse_digest(kept.text("digest")).value_or(Digest{}), signature});
  }
  TRY(document.check().about(path));
  return index;
}

std::shared_ptr<KeptBaseline> LastGood::restore(const Listed& listed,
                                                const TrustedKeys& keys) const {
  auto bytes = copies_.read(listed.digest);
  const auto baseline = bytes
                            ? KeptBaseline::check(listed.path, BaselineBytes::of(std::move(*bytes)),
                                                  listed.signature, keys)
                            : bytes.error();
  if (!baseline) return nullptr;
  (*baseline)->note_copy(copies_.path_of(listed.digest));
  return *baseline;
}

Status LastGood::write_index(const Index& index) const {
  TRY(make_private_folder(copies_.folder()));
  JsonLine line;
  line.objects("serials", index.serials.highest, [&](const auto& release) {
    line.field("workload", release.first.first).field("release", release.first.second);
    line.field("serial", release.second);
  });
  std::vector<std::string> digests;
  line.objects("baselines", index.baselines, [&](const Listed& listed) {
    line.field("path", listed.path)
        .field("digest", digests.emplace_back(digest_text(listed.digest)));
    line.field("signature", to_hex(listed.signature));
  });
  TRY(write_atomically(copies_.folder() + "/index.json", line.finish(), 0600));
  copies_.remove_all_but(digests);
  return Ok{};
}

Status LastGood::keep_copy(KeptBaseline& baseline) const {
  TRY(make_private_folder(copies_.folder()));
  if (!copies_.read(baseline.digest()))
    TRY(copies_.put(baseline.digest(), *TRY(baseline.read().about(baseline.path())).all));
  baseline.note_copy(copies_.path_of(baseline.digest()));
  return Ok{};
}

}  // namespace cuwarden
