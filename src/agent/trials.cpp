#include "agent/trials.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/atomic_file.h"
#include "identity/cgroup_tree.h"
#include "identity/supervised_container.h"
#include "platform/proc.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

constexpr std::string_view kBundle =
    R"({"linux": {"cgroupsPath": "/trial"}, "annotations": {"cuwarden.io/workload": "trial"}})";

// Stands for a tenant's process, and for a runtime's: another user's, at work in `folder`.
class Bystander {
 public:
  explicit Bystander(const std::string& folder) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    line_ = FileDescriptor(ends[0]);
    FileDescriptor theirs(ends[1]);
    char word = 0;
    pid_ = fork();
    if (pid_ == 0) {
      line_ = {};
      if (chdir(folder.c_str()) != 0) _exit(1);
      // Without CAP_SETUID, it stays root.
      syscall(SYS_setresuid, kNobody, kNobody, kNobody);
      _exit(write(theirs.get(), &word, 1) == 1 && read(theirs.get(), &word, 1) == 0 ? 0 : 1);
    }
    theirs = {};
    is_there_ = read(line_.get(), &word, 1) == 1;
  }
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;
  ~Bystander() {
    line_ = {};
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  Result<pid_t> pid() const {
    if (!is_there_) return fail("cannot start a process");
    return pid_;
  }

 private:
  FileDescriptor line_;
  pid_t pid_ = -1;
  bool is_there_ = false;
};

Error lacks(std::string_view call, std::string_view use) {
  return fail(
      "{} fails ({}), and the agent needs it {}; allow it in the unit or the seccomp profile", call,
      error_text(errno), use);
}

Status try_cgroups() {
  if (CgroupTree().is_mounted()) return Ok{};
  return fail(
      "cgroup v2 is not mounted, so containers and jobs cannot be told apart; boot with "
      "systemd.unified_cgroup_hierarchy=1, or give the container the host's /sys/fs/cgroup");
}

Status try_system_calls() {
  const FileDescriptor root = TRY(open_file("/", O_PATH));
  if (const auto found = locate_under(root, "/"); !found) {
    return fail(
        "openat2 fails ({}), so no container's label can be read; under systemd, take "
        "RestrictSUIDSGID out of the unit",
        error_text(found.error().number));
  }
  struct statx status {};
  if (statx(root.get(), "", AT_EMPTY_PATH, STATX_MNT_ID, &status) != 0 ||
      (status.stx_mask & STATX_MNT_ID) == 0) {
    return lacks("statx", "to find a job's files");
  }
  const FileDescriptor self(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)));
  if (!self) return lacks("pidfd_open", "to enforce");
  if (syscall(SYS_pidfd_send_signal, self.get(), 0, nullptr, 0) != 0)
    return lacks("pidfd_send_signal", "to enforce");
  return Ok{};
}

Status try_process(pid_t pid) {
  static char sample = 0;
  const iovec place{&sample, 1};
  if (process_vm_readv(pid, &place, 1, &place, 1, 0) != 1)
    return lacks("process_vm_readv", "to read modules");
  const auto look = [pid]() -> Status {
    TRY(open_file(proc_path(pid, "ns/mnt"), O_RDONLY));
    const std::vector<Mapping> mappings = TRY(read_mappings(pid));
    const auto program =
        std::ranges::find_if(mappings, [](const Mapping& each) { return each.inode != 0; });
    if (program == mappings.end()) return fail("it shows no mappings");
    TRY(reopen_regular_file(TRY(open_file(mapped_file_path(pid, *program), O_PATH))));
    return Ok{};
  };
  return look().about("cannot look into another user's process");
}

Status try_container(pid_t pid) {
  const Supervisor runtime{.pid = pid, .command = {"runc", "--root", "/proc/none", "trial"}};
  const auto record = supervised_container(runtime, "/trial");
  if (record && record->claim == "trial") return Ok{};
  return fail("a container's records cannot be read through its runtime's /proc/PID/root");
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::string name = "/dev/shm/cuwarden-XXXXXX";
  path_ = mkdtemp(name.data()) != nullptr ? Result<std::string>(name) : system_error("/dev/shm");
  if (path_) made_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  if (!made_.empty()) std::filesystem::remove_all(made_, ignored);
}

std::vector<Trial> try_machine() {
  const ScratchFolder scratch;
  const Result<std::string>& folder = scratch.path();
  const Status written =
      folder ? write_atomically(*folder + "/config.json", kBundle) : folder.error();
  const Bystander bystander(folder ? *folder : "/");
  const Result<pid_t> pid = bystander.pid();
  const Status prepared = pid ? written : pid.error();
  return {{"cgroups", "version 2 is mounted", try_cgroups()},
          {"kernel", "the system calls that the agent needs work", try_system_calls()},
          {"processes", "another user's memory and mapped files can be read",
           pid ? try_process(*pid) : pid.error(), static_cast<bool>(pid)},
          {"containers", "a test container's workload was read from its runtime's files",
           prepared ? try_container(*pid) : prepared, static_cast<bool>(prepared)}};
}

}  // namespace cuwarden
