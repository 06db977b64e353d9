#include "platform/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "platform/processor.h"

namespace cuwarden {
namespace {

// The last page that could not be read, to tell an I/O error from an unchanged file.
std::atomic<const char*> failed_page{nullptr};

void replace_failed_page(int signal_number, siginfo_t* info, void* /*context*/) {
  char* address = static_cast<char*>(info->si_addr);
  char* page = address - reinterpret_cast<uintptr_t>(address) % kPageSize;
  if (info->si_code == BUS_ADRERR &&
      mmap(page, kPageSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page) {
    failed_page = page;
    return;
  }
  (void)signal(signal_number, SIG_DFL);
  (void)raise(signal_number);
}

void survive_truncated_files() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action {};
    action.sa_sigaction = replace_failed_page;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, nullptr);
  });
}

}  // namespace

Result<MappedFile> MappedFile::open(const std::string& path, size_t copy_below) {
  survive_truncated_files();
  MappedFile mapped;
  mapped.file_ = TRY(open_regular_file(path));
  if (fstat(mapped.file_.get(), &mapped.opened_) != 0) return system_error(path);
  const size_t size = mapped.opened_.st_size;
  if (size == 0) return mapped;
  if (size < copy_below) {
    mapped.copy_.resize(size);
    if (pread(mapped.file_.get(), mapped.copy_.data(), size, 0) == static_cast<ssize_t>(size)) {
      mapped.bytes_ = {mapped.copy_.data(), size};
      return mapped;
    }
    // The mapping shows what is wrong.
    mapped.copy_.clear();
  }
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, mapped.file_.get(), 0);
  if (start == MAP_FAILED) return system_error(path);
  mapped.bytes_ = {static_cast<const char*>(start), size};
  return mapped;
}

MappedFile::~MappedFile() {
  if (bytes_.empty() || !copy_.empty()) return;
  const char* failed = failed_page;
  if (failed >= bytes_.begin() && failed < bytes_.end()) {
    failed_page.compare_exchange_strong(failed, nullptr);
  }
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

Status MappedFile::check_unchanged() const {
  struct stat now {};
  if (fstat(file_.get(), &now) != 0 || now.st_size != opened_.st_size ||
      now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
    return fail("it changed while it was being read");
  }
  const char* failed = failed_page;
  if (failed != nullptr && failed >= bytes_.begin() && failed < bytes_.end()) {
    return fail("part of it could not be read");
  }
  return Ok{};
}

}  // namespace cuwarden
