#pragma once

#include <stdio.h>

// Gives NULL on failure. The next call overwrites the result.
static inline const char* read_module(const char* path) {
  static char image[1 << 20];
  FILE* file = fopen(path, "rbe");
  if (file == NULL) return NULL;
  const size_t size = fread(image, 1, sizeof image - 1, file);
  return fclose(file) != 0 || size == 0 ? NULL : image;
}
