/* Linked into every program of a sanitized build. Open MPI unloads its plug-ins when it ends, and
 * LeakSanitizer could then not tell their allocations from Gestalt's. */
#include <dlfcn.h>

int dlclose(void *handle) {
  return 0;
}
