#include "sensor/ebpf/driver_entries.h"

#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  for (const uint64_t offset : find_driver_entries(input).offsets) {
    check(offset == 0 || offset < input.size(), "a probe lies within its file");
  }
}

}  // namespace cuwarden::fuzz
