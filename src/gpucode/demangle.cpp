#include "gpucode/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <csetjmp>

#include "gpucode/anonymous_names.h"
#include "platform/thread_cpu_timer.h"

// libstdc++'s demangler refuses names over 1,024 bytes, which real kernels have. And with back
// references a short name can ask for any amount of output, or of searching that gives none.
// libiberty's callback form allocates nothing, so it can simply be left when it passes a limit.

// NOLINTBEGIN(cert-err52-cpp)
namespace cuwarden {
namespace {

constexpr size_t kMaxMangledSize = 4096;
constexpr size_t kMaxDemangledSize = 64 << 10;
// Real names take microseconds.
constexpr std::chrono::milliseconds kMaxCpuTime(20);

struct Attempt {
  std::array<char, kMaxDemangledSize> text;
  size_t size = 0;
  sigjmp_buf give_up{};
};

thread_local Attempt* volatile running = nullptr;

void append(const char* piece, size_t size, void* context) {
  auto* attempt = static_cast<Attempt*>(context);
  if (attempt->size + size > kMaxDemangledSize) siglongjmp(attempt->give_up, 1);
  attempt->size += std::string_view(piece, size).copy(attempt->text.data() + attempt->size, size);
}

void on_timeout(int /*number*/, siginfo_t* info, void* /*context*/) {
  if (info->si_code == SI_TIMER && running != nullptr) siglongjmp(running->give_up, 1);
}

bool demangle_into(const char* name, Attempt* attempt) {
  volatile bool done = false;
  if (sigsetjmp(attempt->give_up, 0) == 0) {
    running = attempt;
    done = cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append,
                                      attempt) != 0;
  }
  running = nullptr;
  return done;
}

}  // namespace

std::string demangle(std::string_view name) {
  std::string stable = stable_name(name);
  if (!stable.starts_with("_Z") || stable.size() > kMaxMangledSize) return stable;
  Attempt attempt;
  const ThreadCpuTimer limit(SIGRTMAX, on_timeout, kMaxCpuTime);
  if (!limit.is_set() || !demangle_into(stable.c_str(), &attempt)) return stable;
  return {attempt.text.data(), attempt.size};
}

}  // namespace cuwarden
// NOLINTEND(cert-err52-cpp)
