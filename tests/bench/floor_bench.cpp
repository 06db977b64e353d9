// The least that a scan of a library can cost: unpack every fatbin entry, and hash it once.
//   floor-bench FILE THREADS

#include <atomic>
#include <cstdio>
#include <thread>

#include "base/text.h"
#include "gpucode/embedded.h"
#include "gpucode/fatbin.h"
#include "platform/mapped_file.h"

namespace cuwarden {
namespace {

Status unpack_and_hash(const std::string& path, unsigned thread_count) {
  const MappedFile file = TRY(MappedFile::open(path));
  std::vector<FatbinEntry> entries;
  for (const EmbeddedModule& module : find_modules(file.bytes())) {
    if (module.format != Format::kFatbin) continue;
    for (FatbinEntry& entry : TRY(read_fatbin_entries(module.stored)))
      entries.push_back(std::move(entry));
  }
  std::atomic<size_t> next{0};
  std::atomic<size_t> hashed{0};
  const auto work = [&] {
    Unpacker unpacker;
    for (size_t i = next++; i < entries.size(); i = next++) {
      const auto bytes =
          unpacker.unpack(entries[i].compression, entries[i].stored, entries[i].unpacked_size);
      if (bytes && sha256(*bytes) != Digest{}) ++hashed;
    }
  };
  std::vector<std::thread> threads(thread_count);
  for (std::thread& thread : threads) thread = std::thread(work);
  for (std::thread& thread : threads) thread.join();
  if (entries.empty() || hashed != entries.size()) return fail("not every entry could be unpacked");
  return Ok{};
}

}  // namespace
}  // namespace cuwarden

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 3) return 2;
  const auto done =
      cuwarden::unpack_and_hash(argv[1], cuwarden::parse_number<unsigned>(argv[2]).value_or(1));
  if (!done) (void)fprintf(stderr, "%s\n", done.error().message.c_str());
  return done ? 0 : 1;
}
