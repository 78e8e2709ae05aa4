/* Filling memory with copies of other memory. */
#ifndef KERNELS_REPEAT_BYTES_H
#define KERNELS_REPEAT_BYTES_H

#include <stddef.h>

/* `from` is repeated until `to` is full, and may lie in it at a multiple of its size. With nothing
 * to repeat, `to` is zeroed. */
typedef struct byte_repeat {
  const void *from;
  void *to;
  size_t from_bytes, to_bytes;
} byte_repeat;

#endif
