/* Reading the options structs of the public API. */
#ifndef RUNTIME_OPTIONS_H
#define RUNTIME_OPTIONS_H

#include "gestalt/types.h"

#include <math.h>

/* Copies the caller's struct, which may be NULL or from an older or newer version, over `to`.
 * Fields that the caller lacks are zero. Fields that this version lacks must be zero. So a new
 * field must begin at or after the struct's old size: an older caller's padding holds anything. */
bool options_read(const char *caller, void *to, size_t size, const void *from);

/* Zero means the default, and GT_ZERO means zero. */
static inline double option_or(double value, double fallback) {
  if (value != 0)
    return value;
  return signbit(value) ? 0 : fallback;
}

#endif
