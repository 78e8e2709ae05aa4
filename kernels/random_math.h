/* From Philox's bits to values, for both back ends.
 *
 * Elements come in groups of four: the one at row-major index i of the whole tensor is lane i % 4
 * of group i / 4. It uses that word of philox(key, group). An f64 or an integer takes 32 more bits,
 * below those, from a second call. Every key here has been through random_key_resolve. */
#ifndef KERNELS_RANDOM_MATH_H
#define KERNELS_RANDOM_MATH_H

#include "kernels/elementary.h"
#include "kernels/random.h"

enum { RANDOM_LANES = 4 };

#define TWO_PI 6.28318530717958647693

/* Host only. Describes the whole-tensor indices of a shard's elements: `*first` plus the offset
 * of the element in the result, which has no data. It is coalesced, so a shard that is one run of
 * the tensor has one dimension. The last stride exceeds 1 only if the shard is one column wide. */
static inline array shard_indices(const shard_position *position, const gt_shape *shape,
                                  int64_t *first) {
  array indices = array_dense(NULL, GT_I64, GT_CPU, &position->whole);
  indices.shape = *shape;
  *first = 0;
  for (int64_t d = 0; d < shape->ndim; d++)
    *first += position->offset[d] * indices.stride[d];
  arrays_coalesce(&indices, 1);
  return indices;
}

PORTABLE_INLINE void random_wide_words(random_key key, uint64_t group, uint64_t out[RANDOM_LANES]) {
  random_bits high = philox(key, group);
  random_bits low = philox(key, group | (uint64_t)1 << 63);
  for (int lane = 0; lane < RANDOM_LANES; lane++)
    out[lane] = (uint64_t)high.word[lane] << 32 | low.word[lane];
}

/* In [0, 1), rounded down to `dtype` (f16, bf16 or f32), so that converting it is exact. */
PORTABLE_INLINE float uniform_f32(uint32_t word, gt_dtype dtype) {
  int spare_bits = dtype == GT_F32 ? 0 : dtype == GT_F16 ? 13 : 16;
  float value = (float)(int32_t)(word >> 8) * 0x1p-24F;
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  bits = bits >> spare_bits << spare_bits;
  memcpy(&value, &bits, sizeof value);
  return value;
}

PORTABLE_INLINE double uniform_f64(uint64_t word) {
  return (double)(int64_t)(word >> 11) * 0x1p-53;
}

/* One group of RANDOM_UNIFORM or RANDOM_NORMAL, for f16, bf16 or f32. Normal values are Box and
 * Muller's, from each pair of lanes. */
PORTABLE_INLINE void random_group_f32(random_key key, uint64_t group,
                                      random_distribution distribution, gt_dtype dtype,
                                      float out[RANDOM_LANES]) {
  random_bits bits = philox(key, group);
  if (distribution == RANDOM_UNIFORM) {
    for (int lane = 0; lane < RANDOM_LANES; lane++)
      out[lane] = uniform_f32(bits.word[lane], dtype);
    return;
  }
  for (int lane = 0; lane < RANDOM_LANES; lane += 2) {
    float radius = sqrtf(-2 * logf(1 - uniform_f32(bits.word[lane], GT_F32)));
    float turns = uniform_f32(bits.word[lane + 1], GT_F32);
#ifdef __CUDA_ARCH__
    out[lane] = radius * cospif(2 * turns);
    out[lane + 1] = radius * sinpif(2 * turns);
#else
    out[lane] = radius * cosf((float)TWO_PI * turns);
    out[lane + 1] = radius * sinf((float)TWO_PI * turns);
#endif
  }
}

PORTABLE_INLINE void random_group_f64(random_key key, uint64_t group,
                                      random_distribution distribution, double out[RANDOM_LANES]) {
  uint64_t words[RANDOM_LANES];
  random_wide_words(key, group, words);
  for (int lane = 0; lane < RANDOM_LANES; lane++)
    out[lane] = uniform_f64(words[lane]);
  if (distribution == RANDOM_UNIFORM)
    return;
  for (int lane = 0; lane < RANDOM_LANES; lane += 2) {
    double radius = sqrt(-2 * log(1 - out[lane]));
    double angle = TWO_PI * out[lane + 1];
    out[lane] = radius * cos(angle);
    out[lane + 1] = radius * sin(angle);
  }
}

/* One group in [low, high): each word, as a fraction of 2^64, times the range. */
PORTABLE_INLINE void random_group_i64(random_key key, uint64_t group, int64_t low, int64_t high,
                                      int64_t out[RANDOM_LANES]) {
  uint64_t range = (uint64_t)high - (uint64_t)low;
  uint64_t words[RANDOM_LANES];
  random_wide_words(key, group, words);
  for (int lane = 0; lane < RANDOM_LANES; lane++) {
#ifdef __CUDA_ARCH__
    uint64_t step = __umul64hi(words[lane], range);
#else
    uint64_t step = (uint64_t)((__uint128_t)words[lane] * range >> 64);
#endif
    out[lane] = (int64_t)((uint64_t)low + step);
  }
}

/* It has 31 bits, so that a probability of 1 fits. */
PORTABLE uint32_t dropout_threshold(double probability) {
  return (uint32_t)(probability * 0x1p31);
}

/* `word` is the element's lane of philox(key, group). */
PORTABLE_INLINE bool dropout_keeps(uint32_t word, uint32_t threshold) {
  return word >> 1 >= threshold;
}

/* What a kept element is multiplied by, once this is rounded to the dtype computed in. */
PORTABLE double dropout_scale(double probability) {
  return probability < 1 ? 1 / (1 - probability) : 0;
}

#endif
