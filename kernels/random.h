/* Random values. Each is a function of the key and the element's row-major index in the whole
 * tensor, by Philox4x32-10, so it does not depend on the shard or the device. */
#ifndef KERNELS_RANDOM_H
#define KERNELS_RANDOM_H

#include "kernels/philox.h"
#include "runtime/array.h"

/* Where a shard lies in its tensor. */
typedef struct shard_position {
  gt_shape whole;
  int64_t offset[GT_MAX_DIMS];
} shard_position;

typedef enum random_distribution {
  RANDOM_UNIFORM, /* floats in [0, 1), never rounded up to 1; the same bits on both devices */
  RANDOM_NORMAL,  /* floats with mean 0 and variance 1; the same on both devices, to rounding */
  RANDOM_INTEGER, /* in [low, high), in any dtype; the same bits on both devices */
} random_distribution;

/* `out` is dense. */
typedef struct random_args {
  const array *out;
  random_distribution distribution;
  int64_t low, high;
  random_key key;
  shard_position position;
} random_args;

/* out = kept ? in / (1 - probability) : 0, for dense floats of one dtype and a probability in
 * [0, 1]. The mask is the same on both devices and for every dtype. */
typedef struct dropout_args {
  const array *out, *in;
  double probability;
  random_key key;
  shard_position position;
} dropout_args;

#endif
