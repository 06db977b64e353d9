#include "monitor/contents.h"

#include "gpucode/module_reader.h"

namespace cuwarden {
namespace {

// A job that makes new modules without end must not make this process grow without end.
constexpr size_t kMaxCachedBytes = 64 << 20;
// Each reader may unpack over 100 MB, and the job needs the cores too.
constexpr unsigned kMaxReaders = 4;

Contents share(Result<ModuleRecord> contents) {
  return std::make_shared<const Result<ModuleRecord>>(std::move(contents));
}

}  // namespace

ContentReader::ContentReader() {
  sem_init(&readers_, 0, kMaxReaders);
}

Contents ContentReader::read(const LoadedModule& module, Traits traits) {
  if (!module.digest || !module.bytes) return share(Error{module.fault});
  const std::shared_ptr<Entry> entry = entry_for(*module.digest);
  Reading& reading = entry->at(static_cast<size_t>(traits));
  std::call_once(reading.once, [&] {
    while (sem_wait(&readers_) != 0) {
    }
    Result<ModuleRecord> contents = read_record(*module.bytes, traits);
    sem_post(&readers_);
    account_for(contents);
    reading.contents = share(std::move(contents));
  });
  return reading.contents;
}

std::shared_ptr<ContentReader::Entry> ContentReader::entry_for(const Digest& digest) {
  const std::lock_guard lock(mutex_);
  if (cached_bytes_ > kMaxCachedBytes) {
    cache_.clear();
    cached_bytes_ = 0;
  }
  std::shared_ptr<Entry>& entry = cache_[digest];
  if (!entry) entry = std::make_shared<Entry>();
  return entry;
}

void ContentReader::account_for(const Result<ModuleRecord>& contents) {
  size_t size = 512;
  if (contents) {
    for (const std::string& name : contents->detail.names)
      size += sizeof(std::string) + name.size();
    for (const MiningTrait& trait : contents->traits)
      size += sizeof trait + trait.kernel.size() + trait.sign.size();
    for (const ImageDetail& image : contents->detail.images) {
      size += sizeof(ImageIdentity) + image.kernels.size() * sizeof(KernelRecord);
    }
  }
  const std::lock_guard lock(mutex_);
  cached_bytes_ += size;
}

ModuleFacts facts_of(const LoadedModule& module) {
  return {module.digest, module.bytes ? format_of(*module.bytes) : Format::kOther, module.size,
          module.origin, module.path};
}

}  // namespace cuwarden
