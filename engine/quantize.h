/* Rounding a global value to FP8, with one scale that comes from the whole tensor. The work has two
 * halves, so that the caller can do something else while the shards' maxima travel. */
#ifndef ENGINE_QUANTIZE_H
#define ENGINE_QUANTIZE_H

#include "kernels/fp8.h"
#include "sbp/transfer.h"

/* Some maxima, on their way from the shards. */
typedef struct maxima {
  global own;
  transfer gather;
} maxima;

/* `own` has `count` floats, which are merged along the axes that `layout` splits. */
void maxima_begin(maxima *m, storage *own, int64_t count, const gt_layout *layout,
                  uint64_t lineage);
/* Gives a reference to the merged floats, or NULL after a failure. */
storage *maxima_finish(maxima *m);

/* Both copies are u8, with the shape and layout of the source. */
typedef struct quantized {
  global plain;
  global transposed; /* its part lies with the last dimension outermost */
  global scale;      /* an f32 scalar, which is B */
} quantized;

/* Fills whichever parts of `into` have memory, from a computed dense source and its maximum. */
bool quantize_into(const quantized *into, const global *source, const float *maximum,
                   fp8_format format);
bool quantized_create_scale(global *scale, gt_placement placement);
/* Makes `value`, which is u8 of two dimensions, lie as a `transposed` copy does. */
bool quantized_transpose(global *value);
void quantized_release(quantized *parts);

enum {
  COPY_PLAIN = 1,
  COPY_TRANSPOSED = 2,
  /* The transposed copy is for the tape. It stays pending if what it is made from is kept anyway.
   */
  COPY_IS_SAVED = 4,
};

typedef struct quantizing {
  global source;
  unsigned copies;
  storage *twin;
  maxima maximum;
} quantizing;

/* The source is bf16 or f32, and not P. Unless the first call fails, the second must follow. */
bool quantize_begin(quantizing *q, const global *source, unsigned copies);
/* Fills the parts of `made` that have memory, and makes those that it lacks. */
bool quantize_finish(quantizing *q, fp8_format format, quantized *made);

#endif
