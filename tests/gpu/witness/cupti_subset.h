#pragma once

// As much of CUPTI's binary interface as the witness needs, so that it builds without a toolkit.
// A test compares it with the real headers.

#include <stddef.h>
#include <stdint.h>

enum { kCuptiSuccess = 0, kResourceDomain = 3, kModuleLoaded = 6 };

struct ResourceNotice {
  void* context;
  void* stream;
  void* details;
};

struct ModuleNotice {
  uint32_t id;
  size_t size;
  const char* cubin;
};

typedef void Callback(void* user, uint32_t domain, uint32_t id, const void* notice);
typedef int Subscribe(void** subscriber, Callback* callback, void* user);
typedef int EnableCallback(uint32_t enable, void* subscriber, uint32_t domain, uint32_t id);
