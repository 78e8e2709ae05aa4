#ifndef KERNELS_CPU_COMMON_RANK_KEY_H
#define KERNELS_CPU_COMMON_RANK_KEY_H

#include "kernels/cpu/common/span.h"

#include <math.h>

/* Sets `keys` to integers that order as up to CHUNK elements do, with NaN on top and both zeros
 * alike. */
static inline void span_rank_keys(span elements, int64_t *keys) {
  bool is_float = dtype_is_float(elements.dtype);
  span_copy(&(span){keys, is_float ? GT_F64 : GT_I64, 1, elements.count}, &elements);
  for (int64_t i = 0; is_float && i < elements.count; i++) {
    double value = 0;
    memcpy(&value, &keys[i], sizeof value);
    int64_t magnitude = keys[i] & INT64_MAX;
    keys[i] = isnan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude;
  }
}

#endif
