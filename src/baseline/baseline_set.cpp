#include "baseline/baseline_set.h"

#include <algorithm>

#include "base/text.h"
#include "baseline/comparison.h"

namespace cuwarden {

namespace {

using Kind = Listing::Kind;

// Gives each image of the file that has this code digest, with its module, until `visit` is true.
template <class Visit>
bool find_image(const BaselineFile& file, const Digest& code, Visit visit) {
  for (const size_t index : file.modules().candidates_for_code(code)) {
    const auto record = file.modules().record_at(index);
    if (!record) continue;
    for (const ImageIdentity& image : (*record)->images) {
      if ((image.code == code || image.code2 == code) &&
          visit(file.modules().digest_at(index), **record, image)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

BaselineSet::BaselineSet(std::vector<SharedBaseline> files) : files_(std::move(files)) {
  Serials serials;
  for (const auto& file : files_) serials.note(file->header());
  std::erase_if(files_, [&](const auto& file) { return !serials.check(file->header()); });
  for (const auto& file : files_) {
    workloads_.insert(file->header().workload);
    for (const Revocation& revocation : file->revocations()) {
      const Listing revoked{
          .kind = Kind::kRevoked, .baseline = file.get(), .revocation = &revocation};
      revoked_modules_.emplace(revocation.module, revoked);
      for (const Digest& code : revocation.code) revoked_code_.emplace(code, revoked);
      for (const Digest& code : revocation.code2) revoked_code_.emplace(code, revoked);
      // It may have been revoked by its digest alone, in a baseline that did not have it.
      for (const auto& other : files_) {
        const ModuleRecord* record = other->find(revocation.module);
        if (record == nullptr) continue;
        for (const Digest& code : record->code_digests()) revoked_code_.emplace(code, revoked);
      }
    }
  }
  for (const auto& [code, revoked] : Revocations(revoked_code_)) revoke_rebuilds(code, revoked);
}

// A revocation may name an image by its code1 digest alone.
void BaselineSet::revoke_rebuilds(const Digest& code, const Listing& revoked) {
  for (const auto& file : files_) {
    find_image(*file, code, [&](const Digest&, const ModuleRecord&, const ImageIdentity& image) {
      if (image.code2) revoked_code_.emplace(*image.code2, revoked);
      return false;
    });
  }
}

std::string BaselineSet::describe_workloads() const {
  return join(workloads_, " + ");
}

Listing BaselineSet::look_up(const Digest& digest, const ModuleRecord* contents, Time time,
                             const BaselineFile* only) const {
  if (const auto revoked = revocation_of(digest, contents)) return *revoked;
  Listing listed;
  for (const auto& file : files_) {
    const ModuleRecord* record = file->find(digest);
    if (record == nullptr) continue;
    if (const auto revoked = revocation_of(digest, record)) return *revoked;
    if (listed.kind == Kind::kTrusted || (only != nullptr && only != file.get())) continue;
    listed = {record->is_trusted_at(time) ? Kind::kTrusted : Kind::kExpired, false, file.get(),
              record};
  }
  if (listed.kind == Kind::kTrusted || contents == nullptr) return listed;
  const Listing rebuilt = look_up_code(*contents, time, only);
  return rebuilt.kind == Kind::kTrusted || listed.kind == Kind::kAbsent ? rebuilt : listed;
}

std::set<std::string> BaselineSet::workloads_that_revoke(const Digest& digest,
                                                         const ModuleRecord* contents) const {
  std::set<std::string> workloads;
  const auto add = [&](const Revocations& table, const Digest& key) {
    for (auto [found, end] = table.equal_range(key); found != end; ++found)
      workloads.insert(found->second.baseline->header().workload);
  };
  const auto add_images = [&](const ModuleRecord* record) {
    for (size_t i = 0; record != nullptr && i < record->images.size(); ++i) {
      for (const Digest& code : record->images[i].code_digests()) add(revoked_code_, code);
    }
  };
  add(revoked_modules_, digest);
  add_images(contents);
  for (const auto& file : files_) add_images(file->find(digest));
  return workloads;
}

std::optional<Listing> BaselineSet::revocation_of(const Digest& digest,
                                                  const ModuleRecord* record) const {
  const auto find = [](const Revocations& table, const Digest& key) {
    const auto [found, end] = table.equal_range(key);
    return found != end ? std::optional(found->second) : std::nullopt;
  };
  std::optional<Listing> revoked = find(revoked_modules_, digest);
  if (revoked || record == nullptr || revoked_code_.empty()) return revoked;
  for (const ImageIdentity& image : record->images) {
    revoked = find(revoked_code_, image.code);
    if (!revoked && image.code2) revoked = find(revoked_code_, *image.code2);
    if (!revoked) continue;
    revoked->revoked_image = &image;
    break;
  }
  return revoked;
}

// The best that any module does for it.
Listing BaselineSet::look_up_image(const ImageIdentity& image, Time time,
                                   const BaselineFile* only) const {
  Listing best;
  for (const auto& file : files_) {
    if (only != nullptr && only != file.get()) continue;
    const auto is_trusted = [&](const Digest& module, const ModuleRecord& record,
                                const ImageIdentity& listed) {
      if (!vouches_for(listed, image)) return false;
      const Kind kind = revocation_of(module, &record) ? Kind::kOnlyInRevokedModules
                        : record.is_trusted_at(time)   ? Kind::kTrusted
                                                       : Kind::kExpired;
      if (kind != Kind::kOnlyInRevokedModules || best.kind == Kind::kAbsent)
        best = {kind, true, file.get(), &record};
      return kind == Kind::kTrusted;
    };
    for (const Digest& code : image.code_digests()) {
      if (find_image(*file, code, is_trusted)) return best;
    }
  }
  return best;
}

// The worst of its images.
Listing BaselineSet::look_up_code(const ModuleRecord& module, Time time,
                                  const BaselineFile* only) const {
  Listing worst;
  bool names_code = false;
  for (const ImageIdentity& image : module.images) {
    const Listing listing = look_up_image(image, time, only);
    if (listing.kind == Kind::kAbsent) return listing;
    // An image without code is alike across unrelated modules, and says little about the source.
    if (listing.kind > worst.kind || (listing.kind == worst.kind && !names_code)) {
      worst = listing;
      names_code = image.holds_code;
    }
  }
  return worst;
}

void BaselineSet::prepare() const {
  for (const auto& file : files_) file->modules().index_code();
}

}  // namespace cuwarden
