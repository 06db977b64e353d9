#pragma once

#include "sensor/inprocess/library/loaded_object.h"

namespace cuwarden::sensor {

// With any audit library, glibc sizes the static TLS block before it has seen the program's
// libraries. One that needs much of it, such as jemalloc, then stops the program from starting.
// So where `library` needs more than is spare, this starts the program afresh with more; none of
// its code has run yet. Reserving much for all would take it from every thread's stack.
void make_room_for_tls(const LoadedObject& library);

}  // namespace cuwarden::sensor
