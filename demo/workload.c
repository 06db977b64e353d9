// The demo's workload. It hands each file to the CUDA driver from memory, as a framework does, and
// launches nothing.

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxModuleSize = 1 << 20, kNotInitialized = 3, kNotPermitted = 800 };

static const char* describe(int answer) {
  if (answer == 0) return "loaded";
  if (answer == kNotInitialized) return "reached the driver, which has no GPU to load it on";
  return answer == kNotPermitted ? "CUDA_ERROR_NOT_PERMITTED" : "refused by the driver";
}

static int read_module(const char* path, char* bytes) {
  FILE* file = fopen(path, "rbe");
  if (file == NULL) return 0;
  memset(bytes, 0, kMaxModuleSize);  // PTX must end in a NUL
  const size_t size = fread(bytes, 1, kMaxModuleSize, file);
  if (fclose(file) != 0) return 0;
  if (size >= kMaxModuleSize) {
    errno = EFBIG;
    return 0;
  }
  return 1;
}

int main(int argc, char** argv) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == NULL) {
    (void)fprintf(stderr, "%s\n", dlerror());
    return EXIT_FAILURE;
  }
  int (*init)(unsigned) = dlsym(driver, "cuInit");
  int (*retain_context)(void**, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
  int (*use_context)(void*) = dlsym(driver, "cuCtxSetCurrent");
  int (*load)(void**, const void*) = dlsym(driver, "cuModuleLoadData");
  void* context = NULL;
  if (init(0) == 0 && retain_context(&context, 0) == 0) use_context(context);

  char bytes[kMaxModuleSize];
  for (int i = 1; i < argc; ++i) {
    if (!read_module(argv[i], bytes)) {
      perror(argv[i]);
      return EXIT_FAILURE;
    }
    void* module = NULL;
    printf("workload: %s: %s\n", argv[i], describe(load(&module, bytes)));
  }
  return EXIT_SUCCESS;
}
