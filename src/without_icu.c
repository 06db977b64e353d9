// libarchive reads the contents of a xar file with libxml2, which refers to ICU for rare character
// sets. These stand in for its 30 MB, and libxml2 then refuses such a file.

#include <libxml/xmlversion.h>

#ifdef LIBXML_ICU_ENABLED
// The header adds ICU's version to each name.
#include <unicode/urename.h>

enum { kUnsupported = 16 };

void* ucnv_open(const char* name, int* error) {
  (void)name;
  *error = kUnsupported;
  return 0;
}

// Nothing calls these without an open converter.
void ucnv_close(void) {}
void ucnv_convertEx(void) {}
void ucnv_setFromUCallBack(void) {}
void ucnv_setToUCallBack(void) {}
void UCNV_FROM_U_CALLBACK_STOP(void) {}
void UCNV_TO_U_CALLBACK_STOP(void) {}
#endif
