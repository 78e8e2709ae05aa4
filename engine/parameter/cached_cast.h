/* Autocast's f16, bf16 or FP8 copy of a parameter, which is made at most once between writes. */
#ifndef ENGINE_PARAMETER_CACHED_CAST_H
#define ENGINE_PARAMETER_CACHED_CAST_H

#include "engine/tensor.h"

/* Stands for e4m3 where a dtype is asked for. The elements that result are u8. */
#define DTYPE_FP8 ((gt_dtype)DTYPE_COUNT)

static inline gt_dtype dtype_held(gt_dtype asked_for) {
  return asked_for == DTYPE_FP8 ? GT_U8 : asked_for;
}

/* NULL if the cast fails. One to FP8 communicates, if the parameter is split. */
const global *tensor_cached_cast(tensor *parameter, gt_dtype dtype);
/* Writes the parameter's present value into a copy that once was its cached cast. */
bool tensor_fill_cast(tensor *parameter, const global *cast);

bool tensor_caches_cast(const tensor *t, gt_dtype dtype);
/* What to convert, for a use of `t` in `dtype`: its cached cast where that serves, or its value. */
const global *tensor_source(tensor *t, gt_dtype dtype);

static inline bool tensor_cast_is_fresh(const tensor *t) {
  return t->parameter.cast.memory && t->parameter.cast_writes == tensor_writes(t);
}

static inline bool tensor_cast_is_fp8(const tensor *t) {
  return t->parameter.cast.memory && t->parameter.cast.local.dtype == GT_U8;
}

#endif
