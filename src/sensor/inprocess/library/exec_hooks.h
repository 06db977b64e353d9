#pragma once

#include "sensor/inprocess/library/loaded_object.h"

namespace cuwarden::sensor {

// The sensor reaches a child through two environment variables, and `env -i` or Python's
// subprocess.run(env=...) would drop them by accident. These hooks put them back.
void note_program(const LoadedObject& program);
void hook_exec_calls(const LoadedObject& libc);

}  // namespace cuwarden::sensor
