// Stands in for libcuda where a load has to succeed, which the real one needs a GPU for. It appends
// each call with its arguments to the file named by STANDIN_LOG, and answers STANDIN_ANSWER.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef uintptr_t Word;

static int record(const char* name, Word* handle, const Word* arguments, size_t count) {
  const char* path = getenv("STANDIN_LOG");
  FILE* log = path != NULL ? fopen(path, "ae") : NULL;
  if (log != NULL) {
    (void)fputs(name, log);
    for (size_t i = 0; i < count; ++i) (void)fprintf(log, " %zu", arguments[i]);
    (void)fputc('\n', log);
    (void)fclose(log);
  }
  *handle = 0xC0DE;
  const char* answer = getenv("STANDIN_ANSWER");
  return answer != NULL ? (int)strtol(answer, NULL, 10) : 0;
}

#define RECORD(...) \
  record(__func__, handle, (Word[]){__VA_ARGS__}, sizeof((Word[]){__VA_ARGS__}) / sizeof(Word))

int cuModuleLoad(Word* handle, Word path) {
  return RECORD(path);
}

int cuModuleLoadData(Word* handle, Word image) {
  return RECORD(image);
}

int cuModuleLoadDataEx(Word* handle, Word image, unsigned count, Word options, Word values) {
  return RECORD(image, count, options, values);
}

int cuModuleLoadFatBinary(Word* handle, Word image) {
  return RECORD(image);
}

int cuLibraryLoadData(Word* handle, Word image, Word jit_options, Word jit_values,
                      unsigned jit_count, Word options, Word values, unsigned count) {
  return RECORD(image, jit_options, jit_values, jit_count, options, values, count);
}

int cuLibraryLoadFromFile(Word* handle, Word path, Word jit_options, Word jit_values,
                          unsigned jit_count, Word options, Word values, unsigned count) {
  return RECORD(path, jit_options, jit_values, jit_count, options, values, count);
}

// Like a future driver, it hands out an entry point that it does not export.
static int unexported_load(Word* handle, Word image) {
  return RECORD(image);
}

int cuGetProcAddress(const char* name, Word* address, int version, uint64_t flags) {
  (void)name, (void)version, (void)flags;
  *address = (Word)unexported_load;
  return 0;
}

int cuInit(unsigned flags) {
  return (int)flags;
}

int cuDevicePrimaryCtxRetain(Word* context, int device) {
  *context = (Word)device + 1;
  return 0;
}

int cuCtxSetCurrent(Word context) {
  return context == 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

// One GPU, of compute capability 8.6.
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? 8 : 6;
  return device;
}
