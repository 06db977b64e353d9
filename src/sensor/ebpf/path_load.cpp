#include "sensor/ebpf/path_load.h"

#include "base/module_bytes.h"
#include "base/text.h"
#include "platform/proc.h"
#include "sensor/module_file.h"

namespace cuwarden {
namespace {

constexpr unsigned kMaxOpenedEarly = 4096;
std::atomic<unsigned> open_count{0};

uint64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

std::optional<int> descriptor_named_by(std::string_view path) {
  const bool is_descriptor = consume(path, "/proc/self/fd/") || consume(path, "/dev/fd/");
  return is_descriptor ? parse_number<int>(path) : std::nullopt;
}

bool is_same(const Result<FileDescriptor>& file, const cw_file_identity& identity) {
  struct stat status {};
  return file && fstat(file->get(), &status) == 0 &&
         static_cast<uint32_t>(status.st_ino) == static_cast<uint32_t>(identity.number) &&
         nanoseconds_of(status.st_ctim) == identity.change_time;
}

Error changed() {
  return fail("the file was changed after the call");
}

}  // namespace

PathLoad::PathLoad(const Capture& capture, uint64_t boot_time, TenantFiles& files)
    : files_(files),
      process_(capture.process),
      hint_(capture.file),
      call_time_(boot_time + capture.record.time),
      path_(capture.copy->start(capture.record.size)) {
  if (!path_.starts_with('/') && hint_ && hint_->path.starts_with('/')) {
    path_.insert(0, hint_->path == "/" ? "/" : hint_->path + "/");
  }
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
  if (!path_.starts_with('/')) return fail("the process's current folder is not known");
  const auto number = descriptor_named_by(path_);
  file_ = TRY(number ? open_descriptor(*number) : files_.open(*process_, path_));
  ++open_count;
  if (fstat(file_.get(), &status_) != 0) return system_error("the file cannot be read");
  if (nanoseconds_of(status_.st_ctim) > call_time_) return changed();
  if (static_cast<uint64_t>(status_.st_size) > CW_MAX_MODULE_SIZE) {
    return Error{fault_text(CW_FAULT_OVERSIZED)};
  }
  return Ok{};
}

// By now the number may be another file's, so it has to be the one that the probes saw.
Result<FileDescriptor> PathLoad::open_descriptor(int number) const {
  if (hint_) {
    const auto place =
        open_file(proc_path(process_->process.pid, fmt::format("fd/{}", number)), O_PATH);
    if (is_same(place, hint_->identity)) return reopen_regular_file(*place);
    if (auto named = files_.open(*process_, hint_->path); is_same(named, hint_->identity))
      return named;
  }
  return fail("the file was closed or changed after the call");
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
