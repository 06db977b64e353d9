// A job that lasts: waiting-client MODULE [FILE MODULE]...
// It loads the first module. Then it waits for each file to appear, and loads the module after it.

#include <stdio.h>
#include <unistd.h>

#include "read_module.h"

int cuModuleLoadData(void** handle, const void* image);

static int load(const char* path) {
  const char* image = read_module(path);
  if (image == NULL) return 1;
  void* handle = NULL;
  printf("%d\n", cuModuleLoadData(&handle, image));
  return fflush(stdout);
}

int main(int argc, char** argv) {
  if (argc % 2 != 0) return 2;
  for (int i = 1; i < argc; i += 2) {
    while (i > 1 && access(argv[i - 1], F_OK) != 0) usleep(50000);
    if (load(argv[i]) != 0) return 1;
  }
  return 0;
}
