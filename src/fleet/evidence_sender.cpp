#include "fleet/evidence_sender.h"

#include <filesystem>

#include "base/tell.h"

namespace cuwarden {

void EvidenceSender::list_files() {
  files_.clear();
  for (const DigestFolder& folder : folders_) {
    std::error_code error;
    for (std::filesystem::directory_iterator file(folder.folder(), error), end; file != end;
         file.increment(error)) {
      const auto digest = parse_digest("sha256:" + file->path().filename().string());
      if (!digest) continue;
      std::error_code gone;
      files_[*digest] = {&folder, stored_.contains(*digest) ? 0 : file->file_size(gone)};
      if (gone) files_.erase(*digest);
    }
  }
  std::erase_if(stored_, [&](const Digest& digest) { return !files_.contains(digest); });
}

Result<std::deque<Digest>> EvidenceSender::offer(const std::vector<Digest>& digests) {
  std::deque<Digest> wanted;
  if (digests.empty()) return wanted;
  TRY(uplink_->postgres().for_each(
      "SELECT * FROM cuwarden.node_offer_evidence($1, $2, $3, $4)",
      {Blob{uplink_->key()}, uplink_->name(), PgValue::array(digests),
       PgValue::array(digests, [&](const Digest& digest) { return files_.at(digest).size; })},
      [&](PgRow row) {
        const Digest digest = row.digest().value_or(Digest{});
        const Bytes answer = row.view();
        if (!files_.contains(digest)) return;
        if (answer == "wanted") return wanted.push_back(digest);
        (answer == "stored" ? stored_ : refused_).insert(digest);
      }));
  return wanted;
}

Result<bool> EvidenceSender::send_some() {
  if (std::exchange(must_look_, false)) {
    wanted_.clear();
    refused_.clear();
    list_files();
    std::vector<Digest> unsent;
    for (const auto& [digest, file] : files_) {
      if (!stored_.contains(digest)) unsent.push_back(digest);
    }
    wanted_ = TRY(offer(unsent));
  }
  if (wanted_.empty()) return false;
  const Digest digest = wanted_.front();
  wanted_.pop_front();
  // In an incident, another node has most likely sent it meanwhile.
  if (TRY(offer({digest})).empty()) return true;
  const auto bytes = files_.at(digest).folder->read(digest);
  if (!bytes) {
    if (bytes.error().number != ENOENT)
      tell("warning: evidence is not sent: " + bytes.error().message);
    // Trying again would not mend it.
    stored_.insert(digest);
    return true;
  }
  const bool is_stored = TRY(uplink_->write("node_add_evidence", {digest, Blob{*bytes}})) != 0;
  (is_stored ? stored_ : refused_).insert(digest);
  return true;
}

}  // namespace cuwarden
