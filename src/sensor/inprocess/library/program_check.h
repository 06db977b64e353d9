#pragma once

#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {

enum class Start { kExec, kSpawn };

// Leaves a note if the sensor will not be able to enter the program that is about to be started.
// With `search_path`, a name without a slash is looked for there, as execvp does.
void note_if_unenterable(const char* program, std::string_view search_path = {},
                         Start start = Start::kExec);

}  // namespace cuwarden::sensor
