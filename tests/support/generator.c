// Plays a library that makes GPU code at run time. Its answers are volatile, since a tail call
// would return to the caller of this file.

#include <stddef.h>

int cuModuleLoadData(void** handle, const void* image);
int cuModuleLoad(void** handle, const char* path);

int generate(const void* image) {
  void* handle = NULL;
  const volatile int answer = cuModuleLoadData(&handle, image);
  return answer;
}

int generate_from_path(const char* path) {
  void* handle = NULL;
  const volatile int answer = cuModuleLoad(&handle, path);
  return answer;
}
