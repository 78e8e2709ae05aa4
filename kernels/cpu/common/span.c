#include "kernels/cpu/common/span.h"

#include "kernels/cpu/common/parallel.h"
#include "kernels/map_math.h"

#define EACH_DTYPE(X)                                                                              \
  X(GT_BOOL)                                                                                       \
  X(GT_U8) X(GT_I8) X(GT_I16) X(GT_I32) X(GT_I64) X(GT_F16) X(GT_BF16) X(GT_F32) X(GT_F64)

ALWAYS_INLINE int64_t load_integer(const void *data, gt_dtype dtype, int64_t i) {
  if (dtype == GT_I64)
    return ((const int64_t *)data)[i];
  if (dtype == GT_I8)
    return ((const int8_t *)data)[i];
  if (dtype == GT_I16)
    return ((const int16_t *)data)[i];
  return dtype == GT_I32 ? ((const int32_t *)data)[i] : ((const uint8_t *)data)[i];
}

ALWAYS_INLINE float load_float(const void *data, gt_dtype dtype, int64_t i) {
  switch (dtype) {
  case GT_F16:
    return f16_to_float(((const uint16_t *)data)[i]);
  case GT_BF16:
    return bf16_to_float(((const uint16_t *)data)[i]);
  case GT_F32:
    return ((const float *)data)[i];
  case GT_F64:
    return (float)((const double *)data)[i];
  default:
    return (float)load_integer(data, dtype, i);
  }
}

ALWAYS_INLINE double load_double(const void *data, gt_dtype dtype, int64_t i) {
  if (dtype == GT_F64)
    return ((const double *)data)[i];
  return dtype_is_float(dtype) ? load_float(data, dtype, i) : (double)load_integer(data, dtype, i);
}

ALWAYS_INLINE void convert_one(void *to, gt_dtype to_dtype, const void *from, gt_dtype from_dtype,
                               int64_t i) {
  bool real = dtype_is_float(from_dtype);
  int64_t integer =
      real ? truncate_to_i64(load_double(from, from_dtype, i)) : load_integer(from, from_dtype, i);
  switch (to_dtype) {
  case GT_U8:
  case GT_I8:
    ((uint8_t *)to)[i] = (uint8_t)integer;
    break;
  case GT_I16:
    ((int16_t *)to)[i] = (int16_t)integer;
    break;
  case GT_I32:
    ((int32_t *)to)[i] = (int32_t)integer;
    break;
  case GT_I64:
    ((int64_t *)to)[i] = integer;
    break;
  case GT_F16:
    ((uint16_t *)to)[i] = float_to_f16(load_float(from, from_dtype, i));
    break;
  case GT_BF16:
    ((uint16_t *)to)[i] = float_to_bf16(load_float(from, from_dtype, i));
    break;
  case GT_F32:
    ((float *)to)[i] = load_float(from, from_dtype, i);
    break;
  case GT_F64:
    ((double *)to)[i] = load_double(from, from_dtype, i);
    break;
  default:
    ((uint8_t *)to)[i] = real ? load_double(from, from_dtype, i) != 0 : integer != 0;
  }
}

ALWAYS_INLINE void convert_from(void *restrict to, gt_dtype to_dtype, const void *restrict from,
                                gt_dtype from_dtype, int64_t count) {
#define CONVERT_TO(dtype)                                                                          \
  if (to_dtype == (dtype) && from_dtype != (dtype))                                                \
    for (int64_t i = 0; i < count; i++)                                                            \
      convert_one(to, dtype, from, from_dtype, i);
  EACH_DTYPE(CONVERT_TO)
}

/* Between dense elements of two different dtypes. Each pair gets a loop of its own. */
MULTIVERSIONED static void convert(void *restrict to, gt_dtype to_dtype, const void *restrict from,
                                   gt_dtype from_dtype, int64_t count) {
#define CONVERT_FROM(dtype)                                                                        \
  if (from_dtype == (dtype))                                                                       \
    convert_from(to, to_dtype, from, dtype, count);
  EACH_DTYPE(CONVERT_FROM)
}

ALWAYS_INLINE void move_sized(span to, span from, int64_t size) {
  char *target = to.data;
  const char *source = from.data;
  if (to.stride == 1 && from.stride == 0) {
    char element[sizeof(double)];
    memcpy(element, source, (size_t)size);
    for (int64_t i = 0; i < to.count; i++)
      memcpy(target + i * size, element, (size_t)size);
    return;
  }
  for (int64_t i = 0; i < to.count; i++)
    memmove(target + i * to.stride * size, source + i * from.stride * size, (size_t)size);
}

/* Between elements of one dtype. */
MULTIVERSIONED static void move(const span *to, const span *from) {
  size_t size = gt_dtype_size(to->dtype);
  if (to->stride == 1 && from->stride == 1)
    memmove(to->data, from->data, (size_t)to->count * size);
  else if (size == 1)
    move_sized(*to, *from, 1);
  else if (size == 2)
    move_sized(*to, *from, 2);
  else if (size == 4)
    move_sized(*to, *from, 4);
  else
    move_sized(*to, *from, 8);
}

static void convert_strided(const span *to, const span *from) {
  chunk gathered = {0};
  chunk converted;
  for (int64_t first = 0; first < to->count; first += CHUNK) {
    span part = span_part(*to, first, CHUNK);
    void *values = span_target(part, to->dtype, &converted);
    convert(values, to->dtype, span_read(span_part(*from, first, CHUNK), from->dtype, &gathered),
            from->dtype, part.count);
    span_write(part, to->dtype, values);
  }
}

void span_copy(const span *to, const span *from) {
  if (to->count == 0)
    return;
  if (to->dtype == from->dtype)
    move(to, from);
  else if (to->stride == 1 && from->stride == 1)
    convert(to->data, to->dtype, from->data, from->dtype, to->count);
  else
    convert_strided(to, from);
}

void span_fill(span to, const map_operand *constant) {
  union {
    float f32;
    double f64;
    int64_t i64;
  } value = {.i64 = constant->integer};
  if (to.dtype == GT_F32)
    value.f32 = (float)constant->real;
  else if (to.dtype == GT_F64)
    value.f64 = constant->real;
  span_copy(&to, &(span){&value, to.dtype, 0, to.count});
}
