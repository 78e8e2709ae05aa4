#include "runtime/dtype.h"

#include <math.h>

const char *gt_dtype_name(gt_dtype dtype) {
  return dtype_traits_of(dtype)->name;
}

size_t gt_dtype_size(gt_dtype dtype) {
  return dtype_traits_of(dtype)->size;
}

static bool holds(const dtype_traits *wide, const dtype_traits *narrow) {
  return wide->kind == narrow->kind && wide->is_signed >= narrow->is_signed &&
         wide->digits >= narrow->digits && wide->exponent_bits >= narrow->exponent_bits;
}

/* The higher kind wins. Within a kind, it is the smallest dtype that holds the values of both. */
gt_dtype dtype_promote(gt_dtype a, gt_dtype b) {
  const dtype_traits *first = dtype_traits_of(a);
  const dtype_traits *second = dtype_traits_of(b);
  if (first == second || first->kind != second->kind)
    return first->kind >= second->kind ? a : b;
  gt_dtype best = GT_DTYPE_DEFAULT;
  for (gt_dtype d = 1; (int)d < DTYPE_COUNT; d++)
    if (holds(dtype_traits_of(d), first) && holds(dtype_traits_of(d), second) &&
        (!best || gt_dtype_size(d) < gt_dtype_size(best)))
      best = d;
  return best;
}

bool dtype_keeps_sums(gt_dtype from, gt_dtype to) {
  return from == to ||
         (dtype_is_float(from) && dtype_is_float(to) && gt_dtype_size(to) > gt_dtype_size(from));
}

double element_load(const void *data, gt_dtype dtype, int64_t index) {
  switch (dtype) {
  case GT_I8:
    return ((const int8_t *)data)[index];
  case GT_I16:
    return ((const int16_t *)data)[index];
  case GT_I32:
    return ((const int32_t *)data)[index];
  case GT_I64:
    return (double)((const int64_t *)data)[index];
  case GT_F16:
    return f16_to_float(((const uint16_t *)data)[index]);
  case GT_BF16:
    return bf16_to_float(((const uint16_t *)data)[index]);
  case GT_F32:
    return ((const float *)data)[index];
  case GT_F64:
    return ((const double *)data)[index];
  default:
    return ((const uint8_t *)data)[index];
  }
}

static int64_t saturate(double value, int64_t lowest, int64_t highest) {
  if (isnan(value))
    return 0;
  if (value <= (double)lowest)
    return lowest;
  return value >= (double)highest ? highest : (int64_t)value;
}

void element_store(void *data, gt_dtype dtype, int64_t index, double value) {
  switch (dtype) {
  case GT_U8:
    ((uint8_t *)data)[index] = (uint8_t)saturate(value, 0, UINT8_MAX);
    break;
  case GT_I8:
    ((int8_t *)data)[index] = (int8_t)saturate(value, INT8_MIN, INT8_MAX);
    break;
  case GT_I16:
    ((int16_t *)data)[index] = (int16_t)saturate(value, INT16_MIN, INT16_MAX);
    break;
  case GT_I32:
    ((int32_t *)data)[index] = (int32_t)saturate(value, INT32_MIN, INT32_MAX);
    break;
  case GT_I64:
    ((int64_t *)data)[index] = saturate(value, INT64_MIN, INT64_MAX);
    break;
  case GT_F16:
    ((uint16_t *)data)[index] = float_to_f16((float)value);
    break;
  case GT_BF16:
    ((uint16_t *)data)[index] = float_to_bf16((float)value);
    break;
  case GT_F32:
    ((float *)data)[index] = (float)value;
    break;
  case GT_F64:
    ((double *)data)[index] = value;
    break;
  default:
    ((uint8_t *)data)[index] = value != 0;
  }
}
