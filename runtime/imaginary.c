#include "runtime/imaginary.h"

#include <stdint.h>

/* No process is given addresses in this range on x86-64 or AArch64. */
#define FIRST_ADDRESS ((uintptr_t)1 << 55)
#define END_ADDRESS ((uintptr_t)1 << 56)
#define ALIGNMENT ((uintptr_t)256)

void *imaginary_allocate(size_t bytes) {
  static uintptr_t next = FIRST_ADDRESS;
  if (bytes > END_ADDRESS - next)
    return NULL;
  uintptr_t address = next;
  next += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  return (void *)address; // NOLINT(performance-no-int-to-ptr): it points to nothing
}

bool is_imaginary(const void *address) {
  return (uintptr_t)address >= FIRST_ADDRESS && (uintptr_t)address < END_ADDRESS;
}
