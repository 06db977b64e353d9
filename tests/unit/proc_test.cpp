#include "platform/proc.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support.h"

namespace cuwarden::test {
namespace {

// Describes a shell that has these arguments, and waits for input.
Process describe_shell(const std::string& last) {
  std::array<int, 2> started{};
  std::array<int, 2> input{};
  if (pipe2(started.data(), O_CLOEXEC) != 0 || pipe2(input.data(), O_CLOEXEC) != 0) return {};
  const std::array<FileDescriptor, 3> ends = {FileDescriptor(started[0]), FileDescriptor(input[0]),
                                              FileDescriptor(input[1])};
  const pid_t child = fork();
  if (child == 0) {
    dup2(input[0], STDIN_FILENO);
    dup2(started[1], STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", "echo; read x", "", last.c_str(), nullptr);
    _exit(1);
  }
  close(started[1]);
  char byte = 0;
  if (child < 0 || ::read(started[0], &byte, 1) != 1) return {};
  Process process = describe_process(child);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return process;
}

TEST(Proc, GivesTheUserTheCommandAndTheParents) {
  const Process process = describe_shell("two words");
  EXPECT_EQ(process.uid, getuid());
  EXPECT_THAT(process.command, ElementsAre("sh", "-c", "echo; read x", "", "two words"));
  ASSERT_FALSE(process.parents.empty());
  EXPECT_EQ(process.parents[0].pid, getpid());
  EXPECT_EQ(process.parents[0].name, "unit-tests");
  EXPECT_EQ(process.parents.size() > 1 ? process.parents[1].pid : 0, getppid());
}

TEST(Proc, CutsALongCommandShort) {
  const std::vector<std::string> command = describe_shell(std::string(100'000, 'a')).command;
  ASSERT_EQ(command.size(), 5U);
  EXPECT_LT(command.back().size(), 4096U);
  EXPECT_TRUE(command.back().ends_with("a..."));
}

TEST(Proc, OpensAMappedFileByNameOnlyIfItIsTheSame) {
  const auto address = reinterpret_cast<uint64_t>(&describe_shell);
  Mapping mapping = must(MemoryMap(getpid()).find(address));
  for (const Mapping& listed : must(read_mappings(getpid()))) {
    if (listed.start != mapping.start) continue;
    EXPECT_EQ(listed.inode, mapping.inode);
  }
  mapping.end = 0;  // Now /proc has no link to it, as for a user who is not root.
  EXPECT_TRUE(open_mapped_file(getpid(), mapping));
  mapping.path = "/bin/sh";
  EXPECT_FALSE(open_mapped_file(getpid(), mapping));
}

}  // namespace
}  // namespace cuwarden::test
