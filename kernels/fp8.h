/* Rounding to FP8, and products in it. FP8 is no dtype: its elements are u8, and each stands for
 * the number that it encodes, times a scale. */
#ifndef KERNELS_FP8_H
#define KERNELS_FP8_H

#include "kernels/kernels.h"

GT_BEGIN_DECLS

typedef enum fp8_format { FP8_E4M3, FP8_E5M2 } fp8_format;

/* With scaling by blocks, this many neighbours along the summed dimension share a scale. */
enum { FP8_BLOCK = 128 };

/* An element is multiplied by `multiplier` in f32, and then rounded to nearest, ties to even. */
typedef struct fp8_scaling {
  float multiplier, scale;
} fp8_scaling;

PORTABLE float fp8_largest(fp8_format format) {
  return format == FP8_E4M3 ? 448 : 57344;
}

/* For elements whose largest magnitude is `maximum`. If that is infinite or NaN then so is the
 * scale, which saturation therefore cannot hide. The floor keeps the multiplier finite. */
PORTABLE fp8_scaling fp8_scaling_for(float maximum, fp8_format format) {
  const float range = maximum < 0x1p-100F ? 0x1p-100F : maximum;
  const fp8_scaling scaling = {fp8_largest(format) / range, range / fp8_largest(format)};
  return scaling;
}

/* `in` is dense [rows, columns], in bf16 or f32. It and the maximum are first rounded to bf16. */
typedef struct quantize_args {
  const array *in;
  const array *plain, *transposed; /* each optional: dense [rows, columns] and [columns, rows] */
  const float *maximum;            /* on the device */
  float *scale;                    /* optional; it is written even if `in` is empty */
  fp8_format format;
} quantize_args;

typedef struct fp8_method {
  fp8_format a_format; /* b is always e4m3 */
  /* The factors are bf16 and have no scales. The kernel rounds them to FP8, a block at a time. */
  bool by_blocks;
} fp8_method;

/* out = a b + bias, or out += a b. a is [m, k] and b is [k, n], with any strides, though it is
 * quickest if k is the dense dimension of both. `out` is dense, in bf16 or f32. */
typedef struct fp8_matmul_args {
  const array *out, *a, *b;
  const array *bias;              /* optional: dense [n], of out's dtype */
  const float *a_scale, *b_scale; /* on the device */
  fp8_method method;
  bool accumulate; /* only with no bias */
} fp8_matmul_args;

#define EACH_FP8_KERNEL(X) X(quantize) X(fp8_matmul)
EACH_FP8_KERNEL(DECLARE_KERNEL)

/* Whether this machine's GPU has such products. With no GPU to ask, it gives true. */
bool cuda_has_fp8(bool by_blocks);

GT_END_DECLS
#endif
