// A driver and its CUPTI in one, for testing the GPU check itself. It runs no GPU code.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../witness/cupti_subset.h"

// NOLINTBEGIN(readability-identifier-naming): the driver's names

static Callback* subscriber_callback;
static int reports_modules;
static uint32_t device_word;

int cuptiSubscribe(void** subscriber, Callback* callback, void* user) {
  *subscriber = user;
  subscriber_callback = callback;
  return kCuptiSuccess;
}

int cuptiEnableCallback(uint32_t enable, void* subscriber, uint32_t domain, uint32_t id) {
  (void)subscriber;
  if (domain == kResourceDomain && id == kModuleLoaded) reports_modules = (int)enable;
  return kCuptiSuccess;
}

// The workload says which cubin reaches the "GPU", so it can play the JIT compiler or plant a miss.
void standinAnnounce(const char* cubin, size_t size) {
  struct ModuleNotice module = {1, size, cubin};
  const struct ResourceNotice notice = {NULL, NULL, &module};
  if (reports_modules) subscriber_callback(NULL, kResourceDomain, kModuleLoaded, &notice);
}

int cuInit(void) {
  const char* path = getenv("CUDA_INJECTION64_PATH");
  void* injected = path == NULL ? NULL : dlopen(path, RTLD_NOW);
  if (injected != NULL) ((int (*)(void))dlsym(injected, "InitializeInjection"))();
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = 13000;
  return 0;
}

int cuDeviceGetName(char* name, int size) {
  return snprintf(name, (size_t)size, "Stand-in GPU") < 0;
}

int cuDeviceGetAttribute(int* value, int attribute) {
  *value = attribute == 75 ? 9 : 0;
  return 0;
}

// Does what the foreign kernel would: stores its second argument.
int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void* stream, void** arguments) {
  (void)function, (void)shared, (void)stream;
  if (grid_x * grid_y * grid_z * block_x * block_y * block_z != 1) return 1;
  memcpy(&device_word, arguments[1], sizeof device_word);
  return 0;
}

int cuMemcpyDtoH_v2(void* host) {
  memcpy(host, &device_word, sizeof device_word);
  return 0;
}

#define SUCCEEDS(name) \
  int name(void) {     \
    return 0;          \
  }

SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuMemAlloc_v2)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuModuleLoadData)

// NOLINTEND(readability-identifier-naming)
