// Runs under `cuwarden run`, and times loads beside their floor: round trips over a Unix socket to
// another process, and OpenSSL's SHA-256 of the same bytes.
//   load-bench DRIVER MODULE...    writes one line of JSON for each module

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/json_writer.h"
#include "base/module_extent.h"
#include "base/sha256.h"

namespace cuwarden {
namespace {

constexpr int kRounds = 31;
constexpr size_t kBytesPerRound = 16 << 20;

// Median nanoseconds of each task. They take turns, so that noise reaches all alike.
std::vector<uint64_t> time_side_by_side(const std::vector<std::function<void()>>& tasks,
                                        size_t repeats) {
  std::vector<std::vector<uint64_t>> samples(tasks.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t task = 0; task < tasks.size(); ++task) {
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

Status measure(std::span<char*> arguments) {
  if (arguments.size() < 3) return fail("usage: load-bench DRIVER MODULE...");
  const FileDescriptor echo = TRY(start_echo());
  void* driver = dlopen(arguments[1], RTLD_NOW);
  if (driver == nullptr) return Error{dlerror()};
  auto* load = reinterpret_cast<int (*)(void**, const void*)>(dlsym(driver, "cuModuleLoadData"));

  for (const char* path : arguments.subspan(2)) {
    const std::string module = TRY(read_file(path, CW_MAX_MODULE_SIZE));
    void* handle = nullptr;
    char byte = 0;
    const auto round_trip = [&] {
      if (write(echo.get(), &byte, 1) != 1 || read(echo.get(), &byte, 1) != 1) abort();
    };
    const auto times = time_side_by_side(
        {[&] { load(&handle, module.c_str()); }, [&] { sha256(module); }, round_trip},
        std::clamp<size_t>(kBytesPerRound / module.size(), 1, 500));
    JsonLine line;
    line.field("size", module.size()).field("load_ns", times[0]).field("sha256_ns", times[1]);
    TRY(write_all(STDOUT_FILENO, line.field("round_trip_ns", times[2]).finish()));
  }
  return Ok{};
}

}  // namespace
}  // namespace cuwarden

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const cuwarden::Status measured = cuwarden::measure({argv, static_cast<size_t>(argc)});
  wait(nullptr);
  if (!measured) (void)cuwarden::write_all(STDERR_FILENO, measured.error().message + "\n");
  return measured ? 0 : 1;
}
