/* Images of 8-bit pixels, in memory that a worker keeps from one file to the next. */
#ifndef DATA_IMAGES_IMAGE_H
#define DATA_IMAGES_IMAGE_H

#include "gestalt/types.h"

/* Compiles a function for AVX2 as well. Both versions give the same bits. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__AVX2__) &&                             \
    __has_attribute(target_clones)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif
#define INLINE static inline __attribute__((always_inline))

/* Memory that only grows. A zeroed one is empty, and free(data) releases it. */
typedef struct buffer {
  void *data;
  size_t bytes;
} buffer;

/* The old contents are lost if it grows. */
void *buffer_reserve(buffer *b, size_t bytes);

/* Red in the lowest byte, then green and blue. The highest byte means nothing. */
typedef uint32_t pixel;
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "decoders write red first");

enum { CHANNELS = 3, LEVELS = 256 };

INLINE int channel_of(pixel p, int channel) {
  return (int)(p >> (8 * channel) & 255);
}

INLINE int clip_level(int level) {
  level = level < 0 ? 0 : level;
  return level > 255 ? 255 : level;
}

INLINE pixel pixel_of(int red, int green, int blue) {
  return (pixel)(red | green << 8 | blue << 16);
}

typedef struct region {
  int left, top, width, height;
} region;

typedef struct image {
  pixel *pixels;
  int width, height;
  ptrdiff_t stride; /* in pixels */
} image;

/* An image in `memory`, with no gaps between its rows. */
image image_in(buffer *memory, int width, int height);
image image_crop(const image *whole, region part);

/* How stored pixels are turned for viewing, numbered as in EXIF and TIFF. */
enum { AS_STORED = 1, FIRST_TRANSPOSED = 5, ORIENTATIONS = 8 };
/* Where a part of the turned image lies in the stored one, which has this size. */
region region_as_stored(region part, int orientation, int width, int height);
/* A turned copy, in `memory`. */
image image_turn(buffer *memory, const image *stored, int orientation);

INLINE pixel *image_row(const image *i, int y) {
  return i->pixels + y * i->stride;
}

#endif
