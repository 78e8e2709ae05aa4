/* Emulates FP8: the rounding is a GPU's, and the rounded factors are multiplied in f32. */
#include "kernels/fp8.h"

#include "kernels/cpu/common/parallel.h"
#include "runtime/allocator.h"

#include <math.h>

enum { ELEMENT_COST = 16, SIGN = 0x80, NOT_A_NUMBER = 0x7F, F32_FRACTION = 23, F32_BIAS = 127 };

static const struct {
  unsigned fraction, bias; /* the bits after the point, and the exponent's bias */
  float least, least_normal;
} FORMATS[] = {[FP8_E4M3] = {3, 7, 0x1p-9F, 0x1p-6F}, [FP8_E5M2] = {2, 15, 0x1p-16F, 0x1p-14F}};

static uint8_t encode(float value, fp8_format format) {
  const unsigned fraction = FORMATS[format].fraction;
  const unsigned dropped = F32_FRACTION - fraction;
  const float magnitude = fminf(fabsf(value), fp8_largest(format));
  const uint32_t bits = float_bits(magnitude);
  const uint32_t rounded = (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped;
  const uint32_t code = magnitude < FORMATS[format].least_normal
                            ? (uint32_t)rintf(magnitude / FORMATS[format].least)
                            : rounded - ((F32_BIAS - FORMATS[format].bias) << fraction);
  return (uint8_t)(isnan(value) ? NOT_A_NUMBER : code | (signbit(value) ? SIGN : 0));
}

static float decode(uint8_t byte, fp8_format format) {
  const unsigned fraction = FORMATS[format].fraction;
  const uint32_t code = byte % SIGN;
  const uint32_t rebiased = code + ((F32_BIAS - FORMATS[format].bias) << fraction);
  const float magnitude = code >> fraction ? float_from_bits(rebiased << (F32_FRACTION - fraction))
                                           : (float)code * FORMATS[format].least;
  return code == NOT_A_NUMBER ? NAN : byte & SIGN ? -magnitude : magnitude;
}

static float as_bf16(float value) {
  return bf16_to_float(float_to_bf16(value));
}

static float float_at(const array *a, int64_t index) {
  return a->dtype == GT_F32 ? as_bf16(((const float *)a->data)[index])
                            : bf16_to_float(((const uint16_t *)a->data)[index]);
}

static void quantize_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const quantize_args *args = context;
  const int64_t rows = args->in->shape.dims[0];
  const int64_t columns = args->in->shape.dims[1];
  const float multiplier = fp8_scaling_for(as_bf16(*args->maximum), args->format).multiplier;
  for (int64_t row = begin; row < end; row++) {
    for (int64_t column = 0; column < columns; column++) {
      const uint8_t byte =
          encode(float_at(args->in, row * columns + column) * multiplier, args->format);
      if (args->plain)
        ((uint8_t *)args->plain->data)[row * columns + column] = byte;
      if (args->transposed)
        ((uint8_t *)args->transposed->data)[column * rows + row] = byte;
    }
  }
}

void cpu_quantize(const quantize_args *args) {
  if (args->scale)
    *args->scale = fp8_scaling_for(as_bf16(*args->maximum), args->format).scale;
  if (array_count(args->in) > 0)
    cpu_parallel(quantize_rows, args, args->in->shape.dims[0],
                 args->in->shape.dims[1] * ELEMENT_COST, 0);
}

typedef struct factor {
  array given;  /* [lines, k] */
  array values; /* dense f32: what its elements stand for */
  const float *scale;
  fp8_format format;
} factor;

static void round_block(float *values, int64_t count, fp8_format format) {
  float maximum = 0;
  for (int64_t i = 0; i < count; i++)
    maximum = isnan(values[i]) || fabsf(values[i]) > maximum ? fabsf(values[i]) : maximum;
  const fp8_scaling scaling = fp8_scaling_for(maximum, format);
  for (int64_t i = 0; i < count; i++)
    values[i] = decode(encode(values[i] * scaling.multiplier, format), format) * scaling.scale;
}

static void widen_lines(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const factor *f = context;
  const int64_t k = f->given.shape.dims[1];
  const bool has_bytes = f->given.dtype == GT_U8;
  for (int64_t line = begin; line < end; line++) {
    float *values = (float *)f->values.data + line * k;
    for (int64_t i = 0; i < k; i++) {
      const int64_t index = line * f->given.stride[0] + i * f->given.stride[1];
      values[i] = has_bytes ? decode(((const uint8_t *)f->given.data)[index], f->format) * *f->scale
                            : float_at(&f->given, index);
    }
    for (int64_t first = 0; !has_bytes && first < k; first += FP8_BLOCK)
      round_block(values + first, min64(FP8_BLOCK, k - first), f->format);
  }
}

/* Gives the first float after the factor's. */
static float *widen(factor *f, float *into) {
  const int64_t *dims = f->given.shape.dims;
  f->values = array_dense(into, GT_F32, GT_CPU, &f->given.shape);
  if (array_count(&f->given) > 0)
    cpu_parallel(widen_lines, f, dims[0], dims[1] * ELEMENT_COST, 0);
  return into + array_count(&f->given);
}

void cpu_fp8_matmul(const fp8_matmul_args *args) {
  const array *out = args->out;
  if (array_count(out) == 0)
    return;
  const int64_t floats = array_count(args->a) + array_count(args->b) + array_count(out);
  storage *memory = storage_create(GT_CPU, (size_t)floats * sizeof(float));
  if (!memory)
    return;
  factor a = {*args->a, .scale = args->a_scale, .format = args->method.a_format};
  factor b = {array_transpose(args->b, 0, 1), .scale = args->b_scale, .format = FP8_E4M3};
  const array sums = array_dense(widen(&b, widen(&a, memory->data)), GT_F32, GT_CPU, &out->shape);
  const array right = array_transpose(&b.values, 0, 1);
  cpu_matmul(&(matmul_args){.out = &sums, .a = &a.values, .b = &right});
  const array addend = args->bias ? array_expand(args->bias, &out->shape) : *out;
  const bool adds = args->bias || args->accumulate;
  cpu_map(&(map_args){adds ? MAP_ADD : MAP_COPY, GT_F32, out, {{&sums}, {adds ? &addend : NULL}}});
  storage_release(memory);
}
