#pragma once

#include "sensor/inprocess/library/loaded_object.h"

namespace cuwarden::sensor {

// If `object` is a CUDA driver, sends all its load calls through the sensor. Returns a handle for
// `release_driver`, or 0.
uintptr_t hook_if_driver(const LoadedObject& object, std::string_view path);
void release_driver(uintptr_t handle);

}  // namespace cuwarden::sensor
