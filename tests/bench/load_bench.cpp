// Times loads beside their floors, and writes one line of JSON for each module.
//   load-bench DRIVER MODULE...            under `cuwarden run`: beside round trips over a Unix
//                                          socket, and OpenSSL's SHA-256 of the same bytes
//   load-bench --probed DRIVER MODULE...   under the agent: from memory and from a mapping, beside
//                                          SHA-256 and cuModuleUnload, which has an empty probe

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "base/file.h"
#include "base/json_writer.h"
#include "base/module_extent.h"
#include "base/sha256.h"
#include "platform/mapped_file.h"

namespace cuwarden {
namespace {

constexpr int kRounds = 31;
constexpr size_t kBytesPerRound = 16 << 20;

// Median nanoseconds of each task. They take turns, so that noise reaches all alike.
std::vector<uint64_t> time_side_by_side(const std::vector<std::function<void()>>& tasks,
                                        size_t repeats, std::chrono::milliseconds pause = {}) {
  std::vector<std::vector<uint64_t>> samples(tasks.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t task = 0; task < tasks.size(); ++task) {
      std::this_thread::sleep_for(pause);
      const auto start = std::chrono::steady_clock::now();
      for (size_t i = 0; i < repeats; ++i) tasks[task]();
      const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - start;
      samples[task].push_back(took.count() / std::max<size_t>(repeats, 1));
    }
  }
  std::vector<uint64_t> medians;
  for (std::vector<uint64_t>& times : samples) {
    std::sort(times.begin(), times.end());
    medians.push_back(times[kRounds / 2]);
  }
  return medians;
}

Result<FileDescriptor> start_echo() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) return system_error("socketpair");
  if (fork() == 0) {
    close(ends[0]);
    for (char byte = 0; read(ends[1], &byte, 1) == 1 && write(ends[1], &byte, 1) == 1;) {
    }
    _exit(0);
  }
  close(ends[1]);
  return FileDescriptor(ends[0]);
}

using Call = int (*)(void**, const void*);

size_t repeats_for(Bytes module) {
  return std::clamp<size_t>(kBytesPerRound / module.size(), 1, 500);
}

Status measure_in_process(Call load, const std::string& module) {
  const FileDescriptor echo = TRY(start_echo());
  void* handle = nullptr;
  char byte = 0;
  const auto round_trip = [&] {
    if (write(echo.get(), &byte, 1) != 1 || read(echo.get(), &byte, 1) != 1) abort();
  };
  const auto times = time_side_by_side(
      {[&] { load(&handle, module.c_str()); }, [&] { sha256(module); }, round_trip},
      repeats_for(module));
  JsonLine line;
  line.field("size", module.size()).field("load_ns", times[0]).field("sha256_ns", times[1]);
  return write_all(STDOUT_FILENO, line.field("round_trip_ns", times[2]).finish());
}

Status measure_probed(Call load, Call empty, const std::string& module, Bytes mapped) {
  void* handle = nullptr;
  const std::vector<std::function<void()>> tasks = {
      [&] { load(&handle, module.c_str()); }, [&] { sha256(module); },
      [&] { load(&handle, mapped.data()); }, [&] { empty(nullptr, nullptr); }};
  // In a burst, and then after a pause in which the agent falls asleep and the caches cool.
  for (const bool is_alone : {false, true}) {
    const auto times = is_alone ? time_side_by_side(tasks, 1, std::chrono::milliseconds(60))
                                : time_side_by_side(tasks, repeats_for(module));
    JsonLine line;
    line.field("size", module.size()).flag("is_alone", is_alone).field("first_ns", times[0]);
    line.field("sha256_ns", times[1]).field("repeat_ns", times[2]).field("probe_ns", times[3]);
    TRY(write_all(STDOUT_FILENO, line.finish()));
  }
  return Ok{};
}

Status measure(std::span<char*> arguments) {
  const bool is_probed = arguments.size() > 1 && std::string_view(arguments[1]) == "--probed";
  arguments = arguments.subspan(is_probed ? 2 : 1);
  if (arguments.size() < 2) return fail("usage: load-bench [--probed] DRIVER MODULE...");
  void* driver = dlopen(arguments[0], RTLD_NOW);
  if (driver == nullptr) return Error{dlerror()};
  const auto find = [&](const char* name) { return reinterpret_cast<Call>(dlsym(driver, name)); };
  for (const char* path : arguments.subspan(1)) {
    const std::string module = TRY(read_file(path, CW_MAX_MODULE_SIZE));
    const MappedFile file = TRY(MappedFile::open(path));
    TRY(is_probed
            ? measure_probed(find("cuModuleLoadData"), find("cuModuleUnload"), module, file.bytes())
            : measure_in_process(find("cuModuleLoadData"), module));
  }
  return Ok{};
}

}  // namespace
}  // namespace cuwarden

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const cuwarden::Status measured = cuwarden::measure({argv, static_cast<size_t>(argc)});
  while (wait(nullptr) > 0) {
  }
  if (!measured) (void)cuwarden::write_all(STDERR_FILENO, measured.error().message + "\n");
  return measured ? 0 : 1;
}
