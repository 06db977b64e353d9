#include "base/atomic_file.h"

#include <sys/file.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

fs::path resolve(const std::string& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? fs::path(path) : resolved;
}

// Holds back Ctrl-C and its kin while a draft exists, so that they leave no litter.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&deferred, number);
    pthread_sigmask(SIG_BLOCK, &deferred, &before_);
    // Past RLIMIT_FSIZE a write should fail, not kill.
    file_size_handler_ = signal(SIGXFSZ, SIG_IGN);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    (void)signal(SIGXFSZ, file_size_handler_);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t before_{};
  sighandler_t file_size_handler_;
};

// A new file beside the target, removed again unless it takes the target's place.
class Draft {
 public:
  explicit Draft(const std::string& target) : target_(resolve(target)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (file_) unlink(path_.c_str());
  }

  Status create(mode_t mode) {
    struct stat existing {};
    const bool exists = stat(target_.c_str(), &existing) == 0;
    if (target_.filename().empty() || (exists && !S_ISREG(existing.st_mode))) {
      return fail("it is not a regular file");
    }
    path_ = target_.parent_path() / (".cuwarden-" + TRY(random_hex(8)));
    file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file_) return Error{error_text(errno)};
    if (exists) fchmod(file_.get(), existing.st_mode & 0777);
    return Ok{};
  }

  Status publish(Bytes content) {
    TRY(write_all(file_.get(), content));
    if (fsync(file_.get()) != 0 || rename(path_.c_str(), target_.c_str()) != 0) {
      return Error{error_text(errno)};
    }
    if (const auto folder = open_file(target_.parent_path(), O_RDONLY | O_DIRECTORY)) {
      fsync(folder->get());
    }
    return Ok{};
  }

 private:
  DeferredSignals signals_;
  fs::path target_;
  fs::path path_;
  FileDescriptor file_;
};

}  // namespace

Status write_atomically(const std::string& path, Bytes content, mode_t new_file_mode) {
  Draft draft(path);
  TRY(draft.create(new_file_mode).about("cannot write " + path));
  return draft.publish(content).about("cannot write " + path);
}

Status check_writable(const std::string& path) {
  return Draft(path).create(0600).about("cannot write " + path);
}

// The file itself is replaced on each write, so the lock is on another beside it. Where that cannot
// be had, as on some network file systems, writes are still atomic.
UpdateLock::UpdateLock(const std::string& path) {
  const fs::path target = resolve(path);
  path_ = target.parent_path() / ("." + target.filename().string() + ".lock");
  while (true) {
    file_ = FileDescriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (!file_ || flock(file_.get(), LOCK_EX) != 0) return;
    // The last holder removes the file, and a lock on that one would exclude nobody.
    struct stat locked {};
    struct stat named {};
    if (fstat(file_.get(), &locked) == 0 && stat(path_.c_str(), &named) == 0 &&
        locked.st_ino == named.st_ino)
      return;
  }
}

UpdateLock::~UpdateLock() {
  if (file_) unlink(path_.c_str());
}

}  // namespace cuwarden
