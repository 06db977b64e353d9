// OpenSSL and libevent refer to these, for plug-ins and look-ups that cuwarden never uses. In a
// static program they would load code from whichever container it runs in, so the linker puts these
// in their place.

#include <netdb.h>
#include <stddef.h>

void* __wrap_dlopen(void) {
  return NULL;
}

int __wrap_getaddrinfo(void) {
  return EAI_FAIL;
}

void* __wrap_gethostbyname(void) {
  return NULL;
}

void* __wrap_getprotobynumber(void) {
  return NULL;
}

void* __wrap_getservbyname(void) {
  return NULL;
}
