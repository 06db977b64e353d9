#include "platform/proc.h"

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <memory>

#include "base/text.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxProcFileSize = 256 << 20;
constexpr size_t kMaxCommandSize = 4096;
constexpr size_t kMaxParents = 16;

// PROCMAP_QUERY of Linux 6.11, which finds one mapping without printing thousands.
struct MappingQuery {
  uint64_t size = sizeof(MappingQuery);
  uint64_t flags = 0;
  uint64_t address = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t access = 0;
  uint64_t page_size = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint32_t name_size = 0;
  uint32_t build_id_size = 0;
  char* name = nullptr;
  char* build_id = nullptr;
};
static_assert(sizeof(MappingQuery) == 104);
constexpr uint64_t kExecutable = 4;
constexpr uint64_t kShared = 8;
constexpr unsigned long kQueryMapping = _IOWR('f', 17, MappingQuery);

// Shared anonymous memory has names that only look like files.
std::string backing_file(std::string_view name) {
  const bool is_file = name.starts_with('/') && !name.starts_with("/dev/zero") &&
                       !name.starts_with("/SYSV") && !name.starts_with("/anon_hugepage");
  return std::string(is_file ? name : "");
}

std::vector<int> list_numbers(const char* path) {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (const auto number = parse_number<int>(entry->d_name)) numbers.push_back(*number);
  }
  return numbers;
}

std::optional<Time> boot_time() {
  static const std::optional<Time> kBoot = []() -> std::optional<Time> {
    const auto text = read_file("/proc/stat", kMaxProcFileSize);
    const size_t at = text ? text->find("\nbtime ") : std::string::npos;
    if (at == std::string::npos) return std::nullopt;
    const auto words = split(std::string_view(*text).substr(at, 40), " \n");
    const auto seconds = words.size() > 1 ? parse_number<int64_t>(words[1]) : std::nullopt;
    if (!seconds) return std::nullopt;
    return Time(std::chrono::seconds(*seconds));
  }();
  return kBoot;
}

// The real user, which a set-user-ID program does not change.
std::optional<uid_t> read_uid(pid_t pid) {
  const auto text = read_file(proc_path(pid, "status"), kMaxProcFileSize);
  const size_t at = text ? text->find("\nUid:") : std::string::npos;
  if (at == std::string::npos) return std::nullopt;
  const auto words = split(std::string_view(*text).substr(at, 40), "\t\n");
  return words.size() > 1 ? parse_number<uid_t>(words[1]) : std::nullopt;
}

std::vector<std::string> read_command(pid_t pid) {
  const auto file = open_file(proc_path(pid, "cmdline"), O_RDONLY);
  std::array<char, kMaxCommandSize + 1> buffer;
  const ssize_t size = file ? read(file->get(), buffer.data(), buffer.size()) : 0;
  return split_command(
      shorten({buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}, kMaxCommandSize));
}

// "fe:01"
dev_t parse_device(std::string_view text) {
  const auto parts = split(text, ":");
  if (parts.size() != 2) return 0;
  return makedev(parse_number<unsigned>(parts[0], 16).value_or(0),
                 parse_number<unsigned>(parts[1], 16).value_or(0));
}

std::vector<Ancestor> read_ancestors(pid_t parent) {
  std::vector<Ancestor> ancestors;
  while (parent != 0 && ancestors.size() < kMaxParents) {
    auto status = read_status(parent);
    if (!status) break;
    ancestors.push_back({parent, std::move(status->name)});
    parent = status->parent;
  }
  return ancestors;
}

bool is_file_of(const Mapping& mapping, int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0 || status.st_ino != mapping.inode) return false;
  if (status.st_dev == mapping.device) return true;
  // Overlayfs and Btrfs show another device for a file than for a mapping of it.
  void* page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fd, 0);
  if (page == MAP_FAILED) return false;
  const auto own = MemoryMap(getpid()).find(reinterpret_cast<uintptr_t>(page));
  munmap(page, 1);
  return own && own->device == mapping.device;
}

}  // namespace

std::string proc_path(pid_t pid, std::string_view file) {
  return fmt::format("/proc/{}/{}", pid, file);
}

std::string own_descriptor_path(int fd) {
  return fmt::format("/proc/self/fd/{}", fd);
}

std::optional<ucred> peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

std::vector<char*> as_argument_list(const std::vector<std::string>& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (const std::string& word : words) list.push_back(const_cast<char*>(word.c_str()));
  list.push_back(nullptr);
  return list;
}

bool is_in_first_pid_namespace() {
  const auto name = read_link("/proc/self/ns/pid");
  return name && *name == "pid:[4026531836]";
}

std::vector<pid_t> list_processes() {
  return list_numbers("/proc");
}

std::vector<int> list_own_descriptors() {
  return list_numbers("/proc/self/fd");
}

bool has_set_up_driver(pid_t pid) {
  for (const int thread : list_numbers(proc_path(pid, "task").c_str())) {
    const auto name = read_file(proc_path(pid, fmt::format("task/{}/comm", thread)), PATH_MAX);
    if (name && name->starts_with("cuda")) return true;
  }
  for (const int fd : list_numbers(proc_path(pid, "fd").c_str())) {
    const auto file = read_link(proc_path(pid, fmt::format("fd/{}", fd)));
    if (file && file->find("/dev/nvidia") != std::string::npos) return true;
  }
  return false;
}

std::optional<ProcessStatus> read_status(pid_t pid) {
  const auto text = read_file(proc_path(pid, "stat"), kMaxProcFileSize);
  if (!text) return std::nullopt;
  // The name before these fields can hold anything, parentheses too.
  const size_t name_start = text->find('(') + 1;
  const size_t name_end = text->rfind(')');
  const auto fields = split(std::string_view(*text).substr(name_end + 1), " ");
  if (fields.size() < 26) return std::nullopt;
  // A leader that has ended before its other threads is shown as a zombie too.
  return ProcessStatus{
      parse_number<pid_t>(fields[1]).value_or(0), parse_number<uint64_t>(fields[19]).value_or(0),
      fields[0] == "Z" && fields[17] == "1", text->substr(name_start, name_end - name_start),
      parse_number<uint64_t>(fields[25]).value_or(0)};
}

bool is_running(pid_t pid, uint64_t start_ticks) {
  const auto status = read_status(pid);
  return status && status->start_ticks == start_ticks && !status->is_zombie;
}

std::optional<Time> time_of_start(uint64_t start_ticks) {
  const auto boot = boot_time();
  if (!boot) return std::nullopt;
  return *boot + std::chrono::milliseconds(start_ticks * 1000 / sysconf(_SC_CLK_TCK));
}

std::vector<std::string> split_command(std::string_view text) {
  // A process that renames itself leaves NULs where its arguments were.
  std::string_view rest = text.substr(0, text.find_last_not_of('\0') + 1);
  std::vector<std::string> words;
  while (!rest.empty()) {
    words.emplace_back(up_to_nul(rest));
    rest.remove_prefix(std::min(words.back().size() + 1, rest.size()));
  }
  return words;
}

std::string container_id_in(std::string_view cgroups) {
  std::string id;
  for (const std::string_view word : split(cgroups, "/-.:\n")) {
    if (word.size() == 64 && consists_of(word, "0123456789abcdef")) id = word;
  }
  return id;
}

Process describe_process(pid_t pid) {
  Process process;
  process.pid = pid;
  if (const auto exe = read_link(proc_path(pid, "exe"))) process.exe = *exe;
  if (const auto cgroups = read_file(proc_path(pid, "cgroup"), kMaxProcFileSize)) {
    process.container.id = container_id_in(*cgroups);
    for (std::string_view line : split(*cgroups, "\n")) {
      if (consume(line, "0::")) process.cgroup = line;
    }
  }
  process.uid = read_uid(pid);
  process.command = read_command(pid);
  const auto status = read_status(pid);
  if (status) process.parents = read_ancestors(status->parent);
  if (status) process.start_time = time_of_start(status->start_ticks);
  return process;
}

Result<std::vector<Mapping>> read_mappings(pid_t pid) {
  const std::string text = TRY(read_file(proc_path(pid, "maps"), kMaxProcFileSize));
  std::vector<Mapping> mappings;
  for (const std::string_view line : split(text, "\n")) {
    const size_t dash = line.find('-');
    const size_t name = std::min(line.find_first_of("/["), line.size());
    const auto fields = split(line.substr(0, name), " ");
    if (fields.size() < 5) continue;
    mappings.push_back(
        {parse_number<uint64_t>(line.substr(0, dash), 16).value_or(0),
         parse_number<uint64_t>(line.substr(dash + 1, line.find(' ') - dash - 1), 16).value_or(0),
         backing_file(line.substr(name)), parse_number<uint64_t>(fields[4]).value_or(0),
         parse_device(fields[3]), fields[1].find('x') != std::string_view::npos,
         parse_number<uint64_t>(fields[2], 16).value_or(0), fields[1].ends_with('s')});
  }
  return mappings;
}

std::string mapped_file_path(pid_t pid, const Mapping& mapping) {
  return proc_path(pid, fmt::format("map_files/{:x}-{:x}", mapping.start, mapping.end));
}

FileDescriptor open_mapped_file(pid_t pid, const Mapping& mapping) {
  auto file = open_regular_file(mapped_file_path(pid, mapping));
  if (file) return std::move(*file);
  for (const std::string& root : {proc_path(pid, "root"), std::string()}) {
    auto named = open_regular_file(root + mapping.path);
    if (named && is_file_of(mapping, named->get())) return std::move(*named);
  }
  return {};
}

std::optional<Mapping> MemoryMap::find(uint64_t address) {
  if (!maps_) maps_ = FileDescriptor(open(proc_path(pid_, "maps").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, PATH_MAX> name;
  MappingQuery query;
  query.address = address;
  query.name = name.data();
  query.name_size = name.size();
  if (ioctl(maps_.get(), kQueryMapping, &query) == 0) {
    return Mapping{query.start,
                   query.end,
                   backing_file(query.name_size != 0 ? name.data() : ""),
                   query.inode,
                   makedev(query.device_major, query.device_minor),
                   (query.access & kExecutable) != 0,
                   query.offset,
                   (query.access & kShared) != 0};
  }
  is_slow_ = is_slow_ || errno != ENOENT;
  auto mappings = read_mappings(pid_);
  if (!mappings) return std::nullopt;
  for (Mapping& mapping : *mappings) {
    if (mapping.start <= address && address < mapping.end) return std::move(mapping);
  }
  return std::nullopt;
}

}  // namespace cuwarden
