#include "sensor/inprocess/caller_finder.h"

#include "model/generator.h"
#include "platform/call_stack.h"
#include "platform/mapped_file.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxOpenFiles = 64;
constexpr size_t kStackStep = 2048;
constexpr size_t kCompareStep = 1 << 20;
constexpr std::string_view kDeletedMark = " (deleted)";

bool holds_bytes_of(const RemoteMemory& memory, const Mapping& mapping, Bytes file) {
  Bytes rest = file.substr(std::min(mapping.offset, file.size()), mapping.end - mapping.start);
  std::string part;
  for (uint64_t address = mapping.start; address < mapping.end; address += part.size()) {
    part.resize(std::min(kCompareStep, mapping.end - address));
    const Bytes expected = rest.substr(0, part.size());
    // A mapping's last page can reach past the end of its file.
    if (!memory.read(part.data(), address, part.size()) || !part.starts_with(expected) ||
        !all_zero(Bytes(part).substr(expected.size()))) {
      return false;
    }
    rest.remove_prefix(expected.size());
  }
  return true;
}

}  // namespace

CallerFinder::CallerFinder(pid_t pid, MemoryMap& map, const RemoteMemory& memory)
    : pid_(pid),
      user_(pid, read_status(pid).value_or(ProcessStatus{}).start_ticks),
      map_(map),
      memory_(memory) {}

Caller CallerFinder::find(const protocol::CallSite& site) {
  const auto mapping = map_.find(site.return_address);
  if (!mapping || mapping->path.empty()) return {};
  return {mapping->path, [file = open(*mapping), user = user_] {
            return FileDigests::of_this_process().of(file->get(), user);
          }};
}

void CallerFinder::add_frames(Caller& caller, const protocol::CallSite& site) {
  const auto mapping =
      is_library(caller.path, kTorchLibrary) ? map_.find(site.return_address) : std::nullopt;
  if (!mapping) return;
  std::string stack(
      bytes_of(CallRegisters{site.stack_pointer, site.frame_pointer,
                             mapping->offset + site.return_address - mapping->start}));
  // The stack may end sooner.
  std::array<char, kStackStep> part;
  for (size_t at = 0;
       at < kCallStackSize && memory_.read(part.data(), site.stack_pointer + at, part.size());
       at += part.size()) {
    stack.append(part.data(), part.size());
  }
  caller.frames = [file = open(*mapping), stack = std::move(stack)]() -> Result<std::string> {
    const MappedFile library = TRY(MappedFile::open(own_descriptor_path(file->get())));
    return frames_within(library.bytes(), stack);
  };
}

void CallerFinder::add_libraries(Caller& caller) {
  const auto mappings = read_mappings(pid_);
  if (!mappings) return;
  std::vector<std::pair<std::string, File>> libraries;
  for (const Mapping& mapping : *mappings) {
    if (mapping.is_executable && is_compiler_library(mapping.path))
      libraries.emplace_back(mapping.path, open(mapping));
  }
  caller.library_digest = [libraries, user = user_](std::string_view library, Digest wanted) {
    std::optional<Digest> found;
    for (const auto& [path, file] : libraries) {
      if (found != wanted && is_library(path, library))
        found = FileDigests::of_this_process().of(file->get(), user);
    }
    return found;
  };
}

// Each is kept open, so that it stays within reach, and no other file can get its numbers.
CallerFinder::File CallerFinder::open(const Mapping& mapping) {
  if (files_.size() > kMaxOpenFiles) files_.clear();
  File& file = files_[{mapping.device, mapping.inode, mapping.start}];
  if (file && *file) return file;
  FileDescriptor opened = open_mapped_file(pid_, mapping);
  return file = std::make_shared<const FileDescriptor>(opened ? std::move(opened)
                                                              : open_identical_copy(mapping));
}

// Only root can open a file that was replaced, as by installing its package again. The new file
// stands in for it if it holds all the code that the process has from the old one.
FileDescriptor CallerFinder::open_identical_copy(const Mapping& mapping) const {
  if (!mapping.path.ends_with(kDeletedMark)) return {};
  auto file = open_regular_file(proc_path(pid_, "root") +
                                mapping.path.substr(0, mapping.path.size() - kDeletedMark.size()));
  const auto copy = file ? MappedFile::open(own_descriptor_path(file->get())) : file.error();
  const auto mappings = read_mappings(pid_);
  if (!copy || !mappings) return {};
  for (const Mapping& other : *mappings) {
    if (other.is_executable && other.device == mapping.device && other.inode == mapping.inode &&
        !holds_bytes_of(memory_, other, copy->bytes())) {
      return {};
    }
  }
  return std::move(*file);
}

}  // namespace cuwarden
