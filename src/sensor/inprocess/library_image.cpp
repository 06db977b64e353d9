#include "sensor/inprocess/library_image.h"

asm(".pushsection .rodata\n"
    "cuwarden_sensor_start:\n"
    ".incbin \"" CUWARDEN_SENSOR_FILE
    "\"\n"
    "cuwarden_sensor_end:\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char cuwarden_sensor_start[];
extern "C" [[gnu::visibility("hidden")]] const char cuwarden_sensor_end[];

namespace cuwarden {

Bytes sensor_library_image() {
  return {cuwarden_sensor_start, cuwarden_sensor_end};
}

}  // namespace cuwarden
