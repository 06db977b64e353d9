// Is linked against libcuda, and hands one file to each of its six load calls. It is built as a
// program in each way of binding symbols, and as a plug-in.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "read_module.h"

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxSetCurrent(void* context);
int cuModuleLoad(void** handle, const char* path);
int cuModuleLoadData(void** handle, const void* image);
int cuModuleLoadDataEx(void** handle, const void* image, unsigned count, void* options,
                       void* values);
int cuModuleLoadFatBinary(void** handle, const void* image);
int cuLibraryLoadData(void** handle, const void* image, void* jit_options, void* jit_values,
                      unsigned jit_count, void* options, void* values, unsigned count);
int cuLibraryLoadFromFile(void** handle, const char* path, void* jit_options, void* jit_values,
                          unsigned jit_count, void* options, void* values, unsigned count);

#ifdef STATIC_TLS_SIZE
// As jemalloc has, only more.
__attribute__((tls_model("initial-exec"))) _Thread_local volatile char scratch[STATIC_TLS_SIZE];
__attribute__((constructor)) static void use_scratch(void) {
  scratch[0] = 1;
}
#endif

int load_all(const char* path) {
  const char* image = read_module(path);
  if (image == NULL) return 1;
  void* handle = NULL;
  printf("%d\n", cuModuleLoad(&handle, path));
  printf("%d\n", cuModuleLoadData(&handle, image));
  printf("%d\n", cuModuleLoadDataEx(&handle, image, 0, NULL, NULL));
  printf("%d\n", cuModuleLoadFatBinary(&handle, image));
  printf("%d\n", cuLibraryLoadData(&handle, image, NULL, NULL, 0, NULL, NULL, 0));
  printf("%d\n", cuLibraryLoadFromFile(&handle, path, NULL, NULL, 0, NULL, NULL, 0));
  return fflush(stdout);
}

static int load_mapped(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 1;
  const void* image = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
  void* handle = NULL;
  return image == MAP_FAILED || printf("%d\n", cuModuleLoadData(&handle, image)) < 0;
}

int main(int argc, char** argv) {
  void* context = NULL;
  if (getenv("SIMULATED_GPU_CARD") != NULL &&
      (cuInit(0) != 0 || cuDevicePrimaryCtxRetain(&context, 0) != 0 ||
       cuCtxSetCurrent(context) != 0)) {
    return 1;
  }
  if (argc == 3) return load_mapped(argv[1]);
  return argc == 2 ? load_all(argv[1]) : 2;
}
