#include "sensor/ebpf/probe_image.h"

asm(".pushsection .rodata\n"
    ".balign 8\n"
    "cuwarden_probes_start:\n"
    ".incbin \"" CUWARDEN_PROBES_FILE
    "\"\n"
    "cuwarden_probes_end:\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char cuwarden_probes_start[];
extern "C" [[gnu::visibility("hidden")]] const char cuwarden_probes_end[];

namespace cuwarden {

Bytes probe_image() {
  return {cuwarden_probes_start, cuwarden_probes_end};
}

}  // namespace cuwarden
