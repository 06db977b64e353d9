#include "sensor/ebpf/path_load.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <climits>

#include "base/module_bytes.h"
#include "base/text.h"
#include "platform/proc.h"
#include "sensor/module_file.h"

namespace cuwarden {
namespace {

constexpr unsigned kMaxOpenedEarly = 4096;
constexpr size_t kMaxNames = 256;
// File times lag behind the clock by up to two of the kernel's ticks.
constexpr uint64_t kFileTimeLag = 20'000'000;
// Caches write a file or a folder, and then rename it at once.
constexpr uint64_t kMaxWriteToRename = 100'000'000;
std::atomic<unsigned> open_count{0};

uint64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

// Whether `entry` may have got its name in `folder` after the call. That changes the times of both.
bool may_have_moved(const FileDescriptor& folder, const struct stat& entry, uint64_t call_time) {
  struct stat around {};
  if (fstat(folder.get(), &around) != 0) return true;
  const uint64_t changed = nanoseconds_of(entry.st_ctim);
  if (std::min(changed, nanoseconds_of(around.st_ctim)) + kFileTimeLag < call_time) return false;
  // Writing sets both times of a busy folder, where renaming sets only one.
  const uint64_t allowed = changed > call_time ? 0 : kMaxWriteToRename;
  return S_ISLNK(entry.st_mode) || changed > nanoseconds_of(entry.st_mtim) + allowed;
}

Error cannot_open(int number = errno) {
  return system_error(fault_text(CW_FAULT_NO_FILE), number);
}

Result<FileDescriptor> locate_entry(const FileDescriptor& folder, const std::string& name) {
  // Only asking for a folder sets off an automount.
  for (const int kind : {O_DIRECTORY, 0}) {
    FileDescriptor entry(
        openat(folder.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC | kind));
    if (entry) return entry;
  }
  return cannot_open();
}

Result<std::string> read_link(const FileDescriptor& link) {
  // A link in /proc leads elsewhere for each reader, and not to where its text says.
  struct statfs system {};
  if (fstatfs(link.get(), &system) != 0 || system.f_type == PROC_SUPER_MAGIC)
    return cannot_open(ELOOP);
  std::array<char, PATH_MAX> text{};
  const ssize_t size = readlinkat(link.get(), "", text.data(), text.size());
  if (size < 0) return cannot_open();
  return std::string(text.data(), size);
}

Error changed() {
  return fail("the file was changed after the call");
}

Error redirected() {
  return fail("a link or a folder on the file's path was changed after the call");
}

}  // namespace

PathLoad::PathLoad(const Capture& capture, Probes& probes, TenantFiles& files)
    : probes_(probes),
      files_(files),
      process_(capture.process),
      reached_(capture.file),
      progress_(capture.record.progress),
      call_time_(atomically(probes.shared().boot_time) + capture.record.time),
      path_(capture.copy->start(capture.record.size)) {
  rest_ = path_.substr(std::min<size_t>(progress_.followed, path_.size()));
  if (path_.starts_with('/') || !reached_->path.starts_with('/')) return;
  const bool is_joined = rest_.empty() || rest_.starts_with('/') || reached_->path == "/";
  path_ = reached_->path + (is_joined ? "" : "/") + rest_;
}

PathLoad::~PathLoad() {
  if (file_) --open_count;
}

void PathLoad::open_early() {
  if (open_count < kMaxOpenedEarly) (void)size();
}

Result<uint64_t> PathLoad::size() {
  std::call_once(once_, [this] { opened_ = open(); });
  TRY(opened_);
  return status_.st_size;
}

Status PathLoad::open() {
  file_ = TRY(
      reopen_regular_file(TRY(progress_.descriptor != 0 ? locate_descriptor() : locate(rest_))));
  ++open_count;
  if (fstat(file_.get(), &status_) != 0) return system_error("the file cannot be read");
  if (nanoseconds_of(status_.st_ctim) > call_time_) return changed();
  if (static_cast<uint64_t>(status_.st_size) > CW_MAX_MODULE_SIZE) {
    return Error{fault_text(CW_FAULT_OVERSIZED)};
  }
  return Ok{};
}

// By now the number may be another file's, so it has to be the one that the probes saw.
Result<FileDescriptor> PathLoad::locate_descriptor() const {
  const std::string name = fmt::format("fd/{}", progress_.descriptor - 1);
  auto place = open_file(proc_path(process_->process.pid, name), O_PATH);
  if (place && is_as_reached(*place)) return place;
  if (auto named = locate("")) return named;
  return fail("the file was closed or changed after the call");
}

// Goes to what the probes reached, by a path without links, and then on by `rest`. From there, only
// file times can show that each name leads where it led during the call.
Result<FileDescriptor> PathLoad::locate(std::string_view rest) const {
  if (!reached_->path.starts_with('/'))
    return fail("the file's folder is too deep, or out of reach");
  std::vector<std::string> names;  // The next one is at the back.
  const auto put_first = [&names](std::string_view path) {
    const auto parts = split(path, "/");
    names.insert(names.end(), parts.rbegin(), parts.rend());
    return parts.size();
  };
  put_first(rest);
  const size_t known = put_first(reached_->path);
  std::vector<FileDescriptor> way;
  way.push_back(TRY(files_.open_root(*process_)));
  if (known == 0 && !is_as_reached(way.back())) return redirected();
  for (size_t step = 1; !names.empty(); ++step) {
    if (step > kMaxNames) return cannot_open(ELOOP);
    const std::string name = std::move(names.back());
    names.pop_back();
    if (name == ".." && way.size() > 1) way.pop_back();
    if (name == ".." || name == ".") continue;
    FileDescriptor entry = TRY(locate_entry(way.back(), name));
    struct stat status {};
    if (fstat(entry.get(), &status) != 0) return cannot_open();
    const bool is_same = step < known    ? S_ISDIR(status.st_mode)
                         : step == known ? is_as_reached(entry)
                                         : !may_have_moved(way.back(), status, call_time_);
    if (!is_same) return S_ISREG(status.st_mode) ? changed() : redirected();
    if (!S_ISLNK(status.st_mode)) {
      way.push_back(std::move(entry));
      continue;
    }
    const std::string target = TRY(read_link(entry));
    if (target.starts_with('/')) way.resize(1);
    put_first(target);
  }
  return std::move(way.back());
}

bool PathLoad::is_as_reached(const FileDescriptor& place) const {
  const cw_file_identity& then = reached_->identity;
  auto now = probes_.identify_place(place.get());
  struct stat status {};
  if (!now || fstat(place.get(), &status) != 0) return false;
  // A folder may be busy, and a file may have been deleted since it was opened.
  if (S_ISDIR(status.st_mode)) now->size = then.size;
  if (S_ISDIR(status.st_mode) ||
      (status.st_nlink == 0 && nanoseconds_of(status.st_mtim) <= then.change_time)) {
    now->change_time = then.change_time;
  }
  return bytes_of(*now) == bytes_of(then);
}

Result<std::shared_ptr<Buffer>> PathLoad::read() {
  auto buffer = std::make_shared<Buffer>();
  const uint64_t file_size = TRY(size());
  const Result<Bytes> module = append_module_file(*buffer, file_.get(), file_size);
  struct stat now {};
  if (fstat(file_.get(), &now) != 0) return system_error("the file cannot be read");
  // Deleting a file moves its change time too, but does no harm once it is open.
  const bool is_untouched = nanoseconds_of(now.st_ctim) == nanoseconds_of(status_.st_ctim);
  if (nanoseconds_of(now.st_mtim) != nanoseconds_of(status_.st_mtim) ||
      !(is_untouched || now.st_nlink < status_.st_nlink)) {
    return changed();
  }
  TRY(buffer->resize(TRY(module).size()));
  return buffer;
}

}  // namespace cuwarden
