// Runs a target on the given files, where there is no libFuzzer.

#include "base/file.h"
#include "target.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a finding too
  using namespace cuwarden;
  constexpr size_t kMaxInputSize = 64 << 20;
  fuzz::check(argc > 1, "there are files to replay");
  for (int i = 1; i < argc; ++i) {
    (void)std::fprintf(stderr, "Running: %s\n", argv[i]);
    const auto input = read_file(argv[i], kMaxInputSize);
    fuzz::check(static_cast<bool>(input), "the file can be read");
    fuzz::run(fuzz::ExactCopy(*input).bytes());
  }
}
