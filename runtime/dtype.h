/* Traits of dtypes, promotion, and conversion of single elements on the host. */
#ifndef RUNTIME_DTYPE_H
#define RUNTIME_DTYPE_H

#include "gestalt/types.h"
#include "runtime/portable.h"

#include <string.h>

GT_BEGIN_DECLS

/* In the order that promotion ranks them. GT_DTYPE_DEFAULT and invalid values have KIND_NONE. */
typedef enum dtype_kind { KIND_NONE, KIND_BOOL, KIND_INTEGER, KIND_FLOAT } dtype_kind;

typedef struct dtype_traits {
  const char *name;
  size_t size;
  dtype_kind kind;
  bool is_signed;
  int digits;        /* it holds every whole number below 2^digits */
  int exponent_bits; /* 0 unless it is a float */
} dtype_traits;

/* One more than the last gt_dtype. The order of the enum means nothing. */
enum { DTYPE_COUNT = GT_I16 + 1 };

/* A switch, not an array, so that the traits of a constant dtype are constants in a kernel's loop.
 */
static inline __attribute__((always_inline)) const dtype_traits *dtype_traits_of(gt_dtype dtype) {
#define TRAITS(...)                                                                                \
  {                                                                                                \
    static const dtype_traits traits = {__VA_ARGS__};                                              \
    return &traits;                                                                                \
  }
  /* clang-format off */
  switch (dtype) {
  case GT_BOOL: TRAITS("bool",    1, KIND_BOOL,    false,  1,  0)
  case GT_U8:   TRAITS("u8",      1, KIND_INTEGER, false,  8,  0)
  case GT_I8:   TRAITS("i8",      1, KIND_INTEGER, true,   7,  0)
  case GT_I16:  TRAITS("i16",     2, KIND_INTEGER, true,  15,  0)
  case GT_I32:  TRAITS("i32",     4, KIND_INTEGER, true,  31,  0)
  case GT_I64:  TRAITS("i64",     8, KIND_INTEGER, true,  63,  0)
  case GT_F16:  TRAITS("f16",     2, KIND_FLOAT,   true,  11,  5)
  case GT_BF16: TRAITS("bf16",    2, KIND_FLOAT,   true,   8,  8)
  case GT_F32:  TRAITS("f32",     4, KIND_FLOAT,   true,  24,  8)
  case GT_F64:  TRAITS("f64",     8, KIND_FLOAT,   true,  53, 11)
  default:      TRAITS("invalid", 0, KIND_NONE,    false,  0,  0)
  }
  /* clang-format on */
#undef TRAITS
}

static inline bool dtype_is_float(gt_dtype dtype) {
  return dtype_traits_of(dtype)->kind == KIND_FLOAT;
}

/* Whether its elements can be read as u8. */
PORTABLE bool dtype_is_unsigned_byte(gt_dtype dtype) {
  return dtype == GT_BOOL || dtype == GT_U8;
}

static inline bool dtype_is_half(gt_dtype dtype) {
  return dtype == GT_F16 || dtype == GT_BF16;
}

static inline bool dtype_is_index(gt_dtype dtype) {
  return dtype == GT_I32 || dtype == GT_I64;
}

/* The range of bool or of an integer dtype. */
static inline int64_t dtype_highest(gt_dtype dtype) {
  return (int64_t)(((uint64_t)1 << dtype_traits_of(dtype)->digits) - 1);
}

static inline int64_t dtype_lowest(gt_dtype dtype) {
  return dtype_traits_of(dtype)->is_signed ? -dtype_highest(dtype) - 1 : 0;
}

/* What arithmetic on this dtype is done in: f32, f64 or i64. */
static inline gt_dtype dtype_compute(gt_dtype dtype) {
  if (!dtype_is_float(dtype))
    return GT_I64;
  return dtype == GT_F64 ? GT_F64 : GT_F32;
}

/* PyTorch's promotion. GT_DTYPE_DEFAULT yields to anything. */
gt_dtype dtype_promote(gt_dtype a, gt_dtype b);

/* Whether converting each part of a partial sum converts the sum: the dtypes are the same, or a
 * float is widened. */
bool dtype_keeps_sums(gt_dtype from, gt_dtype to);

static inline uint32_t float_bits(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float float_from_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline float bf16_to_float(uint16_t bits) {
  return float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t float_to_bf16(float value) {
  uint32_t bits = float_bits(value);
  uint32_t rounded = (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
  return (uint16_t)((bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC0U : rounded);
}

static inline float f16_to_float(uint16_t bits) {
  uint32_t magnitude = ((uint32_t)bits & 0x7FFFU) << 13;
  /* The exponent biases differ by 112. Multiplying also normalises subnormal values. */
  uint32_t finite = float_bits(float_from_bits(magnitude) * 0x1p112F);
  uint32_t widened = magnitude >= (0x7C00U << 13) ? magnitude | 0x7F800000U : finite;
  return float_from_bits(widened | (((uint32_t)bits & 0x8000U) << 16));
}

/* Rounds to nearest, ties to even. */
static inline uint16_t float_to_f16(float value) {
  uint32_t bits = float_bits(value);
  uint32_t magnitude = bits & 0x7FFFFFFFU;
  /* Next to 0.5 a float's last place is 2^-24, which is f16's subnormal step. */
  uint32_t subnormal = float_bits(float_from_bits(magnitude) + 0.5F) - float_bits(0.5F);
  uint32_t normal = (magnitude - (112U << 23) + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
  uint32_t special = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  uint32_t finite = magnitude < (113U << 23) ? subnormal : normal;
  return (uint16_t)((magnitude >= (143U << 23) ? special : finite) | ((bits >> 16) & 0x8000U));
}

/* One element of host memory, for cold paths. A store to an integer truncates and saturates. */
double element_load(const void *data, gt_dtype dtype, int64_t index);
void element_store(void *data, gt_dtype dtype, int64_t index, double value);

GT_END_DECLS
#endif
