// Copies every cubin that CUPTI says the driver loaded into the folder WITNESS_FOLDER, and lists
// it in the file "log" there. The driver opens this library during cuInit, when
// CUDA_INJECTION64_PATH names it. It shares no code with cuwarden's sensor.

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cupti_subset.h"

// By default these bind to glibc 2.34, which older distributions lack.
#ifdef __x86_64__
__asm__(".symver dlopen,dlopen@GLIBC_2.2.5");
__asm__(".symver dlsym,dlsym@GLIBC_2.2.5");
__asm__(".symver dlerror,dlerror@GLIBC_2.2.5");
#endif

static int folder = -1;
static int log_file = -1;

// Each line is one appending write, so threads and processes need no lock.
static void note(const char* word, const char* text, size_t number) {
  char line[PATH_MAX];
  const int size = snprintf(line, sizeof line, "%s %zu %.1000s\n", word, number, text);
  // A cubin that went unlisted could pass for "no miss".
  if (write(log_file, line, (size_t)size) != size) abort();
}

// FNV-1a. Naming copies by content keeps one copy of a cubin that is loaded many times.
static unsigned long long fingerprint(const char* bytes, size_t size) {
  unsigned long long hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < size; ++i) hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3;
  return hash;
}

// The reader compares each copy with the listed size, and so notices any failure here.
static void keep(const char* cubin, size_t size) {
  char name[32];
  (void)snprintf(name, sizeof name, "%016llx.cubin", fingerprint(cubin, size));
  note("cubin", name, size);
  const int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (copy < 0) return;
  for (size_t done = 0; done < size;) {
    const ssize_t written = write(copy, cubin + done, size - done);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) break;
    done += (size_t)written;
  }
  close(copy);
}

static void on_notice(void* user, uint32_t domain, uint32_t id, const void* notice) {
  (void)user;
  if (domain != kResourceDomain || id != kModuleLoaded) return;
  const struct ModuleNotice* module = ((const struct ResourceNotice*)notice)->details;
  if (module == NULL || module->cubin == NULL) {
    note("error", "CUPTI announced a module without its bytes", 0);
  } else {
    keep(module->cubin, module->size);
  }
}

// PyTorch links a CUPTI of its own, and two copies in one process would compete for the driver.
static void* open_cupti(const char* path) {
  const char* slash = strrchr(path, '/');
  void* loaded = dlopen(slash == NULL ? path : slash + 1, RTLD_LAZY | RTLD_NOLOAD);
  return loaded != NULL ? loaded : dlopen(path, RTLD_LAZY);
}

static void subscribe_to(const char* path) {
  void* cupti = open_cupti(path);
  if (cupti == NULL) {
    note("error", dlerror(), 0);
    return;
  }
  Subscribe* subscribe = (Subscribe*)dlsym(cupti, "cuptiSubscribe");
  EnableCallback* enable = (EnableCallback*)dlsym(cupti, "cuptiEnableCallback");
  if (subscribe == NULL || enable == NULL) {
    note("error", "the library given as CUPTI lacks its functions", 0);
    return;
  }
  void* subscriber = NULL;
  int status = subscribe(&subscriber, on_notice, NULL);
  if (status != kCuptiSuccess) {
    note("error", "cuptiSubscribe failed", (size_t)status);
    return;
  }
  status = enable(1, subscriber, kResourceDomain, kModuleLoaded);
  if (status != kCuptiSuccess) note("error", "cuptiEnableCallback failed", (size_t)status);
}

// NOLINTNEXTLINE(readability-identifier-naming): the name that the driver looks up
int InitializeInjection(void) {
  const char* folder_path = getenv("WITNESS_FOLDER");
  const char* cupti_path = getenv("WITNESS_CUPTI");
  if (folder >= 0 || folder_path == NULL || cupti_path == NULL) return 1;
  folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return 1;
  log_file = openat(folder, "log", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  note("entered", "process", (size_t)getpid());
  subscribe_to(cupti_path);
  return 1;
}
