// Stands in for libcuda, so that the demo needs no download. It accepts everything, and runs
// nothing. The tests' programs are linked against it, and then run with a real driver.

#include <stdint.h>

#define SUCCEEDS(name) \
  int name(void) {     \
    return 0;          \
  }

SUCCEEDS(cuInit)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuModuleLoad)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleLoadDataEx)
SUCCEEDS(cuModuleLoadFatBinary)
SUCCEEDS(cuLibraryLoadData)
SUCCEEDS(cuLibraryLoadFromFile)

static int unexported_load(void) {
  return 1;
}

// As a later driver might, it hands out an entry point that it does not export.
int cuGetProcAddress(const char* name, uintptr_t* address) {
  (void)name;
  *address = (uintptr_t)unexported_load;
  return 0;
}
