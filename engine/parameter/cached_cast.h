/* Autocast's f16 or bf16 copy of an f32 parameter, which is made at most once between writes. */
#ifndef ENGINE_PARAMETER_CACHED_CAST_H
#define ENGINE_PARAMETER_CACHED_CAST_H

#include "engine/tensor.h"

/* NULL if the cast fails. */
const global *tensor_cached_cast(tensor *parameter, gt_dtype dtype);

/* What to convert, for a use of `t` in `dtype`: its cached cast where that serves, or its value. */
const global *tensor_source(tensor *t, gt_dtype dtype);

static inline bool tensor_cast_is_fresh(const tensor *t) {
  return t->parameter.cast.memory && t->parameter.cast_writes == tensor_writes(t);
}

#endif
