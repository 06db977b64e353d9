#include "scan/code_finder.h"

namespace cuwarden {

WindowSearch CodeFinder::search(const FileWindow& window, Input& input, Node& node) {
  const uint64_t offset = input.offset() + (window.bytes.data() - input.held().data());
  uint64_t unsplit_end = 0;
  return search_window(window, [&](EmbeddedModule place) {
    if (place.format == Format::kPtx && place.offset < unsplit_end) return;
    if (place.unsplit) {
      // Stored baselines may hold all the bytes up to the NUL as one module, which covers its
      // texts.
      const Bytes unsplit = window.bytes.substr(place.unsplit->offset, place.unsplit->size);
      if (!collector_.wants(sha256(unsplit))) {
        place.offset = place.unsplit->offset;
        place.stored = unsplit;
        unsplit_end = place.offset + unsplit.size();
      }
    }
    add(std::move(place), input.owner(), offset, node);
  });
}

void CodeFinder::add(EmbeddedModule place, const std::shared_ptr<const void>& owner,
                     uint64_t offset, Node& node) {
  if (!node.modules) node.modules = std::make_unique<std::deque<ModuleSighting>>();
  ModuleSighting& sighting = node.modules->emplace_back();
  sighting.offset = offset + place.offset;
  sighting.format = place.format;
  pool_.push([this, owner, place = std::move(place), &sighting](ThreadBuffers& buffers) {
    examine(place, sighting, buffers);
    ++progress_.modules;
  });
}

void CodeFinder::examine(const EmbeddedModule& place, ModuleSighting& sighting,
                         ThreadBuffers& buffers) {
  if (place.compression == Compression::kZstd) {
    sighting.packed = sha256(place.stored);
    if (const auto known = collector_.recognise_packed(*sighting.packed)) {
      sighting.digest = known->digest;
      sighting.size = known->size;
      return;
    }
  }
  const auto bytes = place.unpack(buffers.unpacker);
  if (!bytes) {
    sighting.fault = bytes.error().message;
    return;
  }
  const Digest digest = sha256(*bytes);
  sighting.digest = digest;
  sighting.size = bytes->size();
  if (is_first(digest) && collector_.wants(digest)) collector_.take(digest, *bytes, buffers.reader);
}

bool CodeFinder::is_first(const Digest& digest) {
  const std::lock_guard lock(mutex_);
  return seen_.insert(digest).second;
}

}  // namespace cuwarden
