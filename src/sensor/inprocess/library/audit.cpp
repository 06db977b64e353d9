// The entry points of glibc's LD_AUDIT interface. Unlike LD_PRELOAD it shows every object before
// anything binds to it, however it was opened.

#include <link.h>

#include "sensor/inprocess/library/driver_hooks.h"
#include "sensor/inprocess/library/exec_hooks.h"
#include "sensor/inprocess/library/settings.h"
#include "sensor/inprocess/library/static_tls.h"

namespace cuwarden::sensor {
namespace {

// The loader holds its lock around all of these calls.
bool starting = true;
bool saw_program = false;

[[gnu::constructor]] void start(int /*count*/, char** /*arguments*/, char** environment) {
  read_settings(environment);
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] unsigned la_version(unsigned /*version*/) {
  return 1;
}

[[gnu::visibility("default")]] unsigned la_objopen(link_map* map, Lmid_t lmid, uintptr_t* cookie) {
  *cookie = 0;
  if (!settings().active) return 0;
  const LoadedObject object(*map);
  if (lmid == LM_ID_BASE && !saw_program) {
    saw_program = true;
    note_program(object);
    return 0;
  }
  if (lmid == LM_ID_BASE && starting) {
    make_room_for_tls(object);
    if (object.soname() == "libc.so.6") hook_exec_calls(object);
  }
  *cookie = hook_if_driver(object, map->l_name);
  return 0;
}

[[gnu::visibility("default")]] void la_activity(uintptr_t* /*cookie*/, unsigned flag) {
  if (flag == LA_ACT_CONSISTENT && saw_program) starting = false;
}

[[gnu::visibility("default")]] unsigned la_objclose(uintptr_t* cookie) {
  release_driver(*cookie);
  return 0;
}

}  // extern "C"
}  // namespace cuwarden::sensor
