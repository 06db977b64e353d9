#include "sensor/ebpf/caller_files.h"

#include <unistd.h>

#include "model/generator.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr std::chrono::seconds kUnwindLimit(20);
constexpr size_t kMaxLibrariesPerProcess = 8;
// A process's loads can wait behind a large module, or behind the first hash of a library.
constexpr unsigned kSweepsAfterEnd = 60;

std::pair<pid_t, uint64_t> key_of(const HostProcess& process) {
  return {process.ref.pid, process.ref.start_ticks};
}

// Empty once the process has ended, even if another has its pid.
std::vector<Mapping> code_mappings_of(const HostProcess& process) {
  const ProcessRef& place = process.ref;
  auto mappings = read_mappings(place.pid);
  if (!mappings || !is_running(place.pid, place.start_ticks)) return {};
  std::erase_if(*mappings, [](const Mapping& mapping) { return !mapping.is_executable; });
  return std::move(*mappings);
}

}  // namespace

CallerFiles::CallerFiles(Probes& probes, TenantFiles& files)
    : probes_(probes), files_(files), unwinders_(std::string(kUnwindJob), kUnwindLimit) {}

void CallerFiles::note_library(const HostProcess& process, HostFile library) {
  const std::lock_guard lock(mutex_);
  std::vector<HostFile>& files = libraries_[key_of(process)].files;
  if (files.size() == kMaxLibrariesPerProcess) files.erase(files.begin());
  files.push_back(std::move(library));
}

void CallerFiles::sweep() {
  const std::lock_guard lock(mutex_);
  for (auto& [process, libraries] : libraries_) {
    if (!is_running(process.first, process.second)) ++libraries.sweeps_since_end;
  }
  std::erase_if(libraries_,
                [](const auto& entry) { return entry.second.sweeps_since_end > kSweepsAfterEnd; });
}

Result<Digest> CallerFiles::digest_of(const HostProcess& process, const HostFile& file) {
  const FileDescriptor opened = TRY(open(process, file));
  const auto digest = digests_.of(opened.get(), key_of(process));
  if (!digest || !is_same(opened, file)) return fail("it changed while it was read");
  return *digest;
}

Result<Digest> CallerFiles::digest_of_library(const HostProcess& process, std::string_view library,
                                              const Digest& wanted) {
  Result<Digest> found = fail("the process does not have that library");
  const auto is_wanted = [&](const HostFile& file) {
    if (auto digest = digest_of(process, file)) found = std::move(digest);
    return found && *found == wanted;
  };
  std::vector<HostFile> noted;
  if (const std::lock_guard lock(mutex_); libraries_.contains(key_of(process)))
    noted = libraries_.at(key_of(process)).files;
  for (const HostFile& file : noted) {
    if (is_library(file.path, library) && is_wanted(file)) return found;
  }
  // It may have come with a fork, or its file may have been deleted since.
  for (const Mapping& mapping : code_mappings_of(process)) {
    const auto region = is_library(mapping.path, library)
                            ? probes_.region_at(process.ref.pid, mapping.start)
                            : std::nullopt;
    if (!region || !is_wanted({region->file, mapping.path})) continue;
    note_library(process, {region->file, mapping.path});
    break;
  }
  return found;
}

Result<std::string> CallerFiles::frames_within(const HostProcess& process, const HostFile& file,
                                               Bytes stack) {
  return unwinders_.ask(stack, TRY(open(process, file)).get()).reply;
}

Result<std::shared_ptr<Buffer>> CallerFiles::read(const HostProcess& process, const HostFile& file,
                                                  FilePart part) {
  const FileDescriptor opened = TRY(open(process, file));
  auto buffer = std::make_shared<Buffer>();
  TRY(buffer->resize(part.size));
  const ssize_t count =
      pread(opened.get(), buffer->data(), part.size, static_cast<off_t>(part.offset));
  if (count != static_cast<ssize_t>(part.size) || !is_same(opened, file))
    return fail("it changed while it was read");
  return buffer;
}

// The path is the tenant's, and may name another file by now. Then only the mapping leads there.
Result<FileDescriptor> CallerFiles::open(const HostProcess& process, const HostFile& file) {
  if (auto named = files_.open(process, file.path); named && is_same(*named, file)) return named;
  for (const Mapping& mapping : code_mappings_of(process)) {
    // With several file systems under overlayfs, the upper bits say which.
    if (static_cast<uint32_t>(mapping.inode) != static_cast<uint32_t>(file.identity.number))
      continue;
    const auto place = open_file(mapped_file_path(process.ref.pid, mapping), O_PATH);
    auto mapped = place ? reopen_regular_file(*place) : place.error();
    if (mapped && is_same(*mapped, file)) return mapped;
  }
  return fail("it has been replaced, or cannot be read");
}

bool CallerFiles::is_same(const FileDescriptor& opened, const HostFile& file) {
  const auto identity = probes_.identify(opened.get());
  return identity && bytes_of(*identity) == bytes_of(file.identity);
}

}  // namespace cuwarden
