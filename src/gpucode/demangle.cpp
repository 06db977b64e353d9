#include "gpucode/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <csetjmp>

#include "gpucode/anonymous_names.h"

namespace cuwarden {
namespace {

// libstdc++'s demangler refuses names over 1,024 bytes, which real kernels have, and follows back
// references until memory runs out. libiberty's callback form can be given limits of our own.
constexpr size_t kMaxMangledSize = 4096;
constexpr size_t kMaxDemangledSize = 64 << 10;

struct Output {
  std::string text;
  std::jmp_buf too_long{};
};

void append(const char* piece, size_t size, void* context) {
  auto* output = static_cast<Output*>(context);
  // NOLINTNEXTLINE(cert-err52-cpp): the only way out of C code that allocates nothing
  if (output->text.size() + size > kMaxDemangledSize) std::longjmp(output->too_long, 1);
  output->text.append(piece, size);
}

bool demangle_into(const char* name, Output* output) {
  if (setjmp(output->too_long) != 0) return false;  // NOLINT(cert-err52-cpp)
  return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append,
                                    output) != 0;
}

}  // namespace

std::string demangle(std::string_view name) {
  std::string stable = stable_name(name);
  Output output;
  if (stable.starts_with("_Z") && stable.size() <= kMaxMangledSize &&
      demangle_into(stable.c_str(), &output)) {
    return output.text;
  }
  return stable;
}

}  // namespace cuwarden
