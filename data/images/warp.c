/* Affine warps. The source is first spread into floats, with its edges repeated, so that a pixel of
 * the result is a sum over four short runs with no test for the border. Each stretch of a row then
 * takes three loops that vectorise: for the weights, the sums and the rounding. */
#include "data/images/transforms.h"

#include <math.h>
#include <string.h>

enum { BORDER = 2, TAPS = 4, LEVELS_IN_PIXEL = sizeof(pixel), STRETCH = 32 };

typedef float one_pixel __attribute__((vector_size(LEVELS_IN_PIXEL * sizeof(float))));
typedef float two_pixels __attribute__((vector_size(2 * sizeof(one_pixel)), aligned(4), may_alias));

/* Where each pixel of a stretch comes from. */
typedef struct footprints {
  int32_t corner[STRETCH]; /* in the spread source; -1 if the pixel is outside */
  float across[TAPS][STRETCH], down[TAPS][STRETCH];
} footprints;

VECTORISED static void spread(one_pixel *to, const image *from) {
  const int width = from->width;
  for (int y = -BORDER; y < from->height + BORDER; y++, to += width + 2 * BORDER) {
    int nearest = y < from->height ? y : from->height - 1;
    const uint8_t *restrict levels = (const uint8_t *)image_row(from, y < 0 ? 0 : nearest);
    float *restrict values = (float *)(to + BORDER);
    for (int i = 0; i < width * LEVELS_IN_PIXEL; i++)
      values[i] = levels[i];
    for (int x = 0; x < BORDER; x++) {
      to[x] = to[BORDER];
      to[BORDER + width + x] = to[BORDER + width - 1];
    }
  }
}

/* Keys' cubic with a = -1, for the four pixels round a point that lies `d` past the second. */
INLINE void set_weights(float weights[TAPS][STRETCH], int at, float d) {
  weights[0][at] = d * (d * (2 - d) - 1);
  weights[1][at] = d * d * (d - 2) + 1;
  weights[2][at] = d * (d * (1 - d) + 1);
  weights[3][at] = d * d * (d - 1);
}

INLINE void locate(footprints *restrict f, const image *i, const double *m, int left, int y) {
  const double width = i->width, height = i->height;
  const int stride = i->width + 2 * BORDER;
  for (int at = 0; at < STRETCH; at++) {
    double from_x = m[0] * (left + at + 0.5) + m[1] * (y + 0.5) + m[2];
    double from_y = m[3] * (left + at + 0.5) + m[4] * (y + 0.5) + m[5];
    int inside = (from_x >= 0) & (from_x < width) & (from_y >= 0) & (from_y < height);
    /* Pixel centres lie at half-integers. Counting the added border, these truncate to the first of
     * the four source pixels in each direction. */
    int column = (int)(from_x + 0.5), row = (int)(from_y + 0.5);
    f->corner[at] = (row * stride + column) | (inside - 1);
    set_weights(f->across, at, (float)(from_x + 0.5 - column));
    set_weights(f->down, at, (float)(from_y + 0.5 - row));
  }
}

INLINE one_pixel interpolate(const footprints *f, int at, const one_pixel *from, ptrdiff_t stride) {
  const one_pixel *run = from + f->corner[at];
  two_pixels left = *(const two_pixels *)run * f->down[0][at];
  two_pixels right = *(const two_pixels *)(run + 2) * f->down[0][at];
  for (int k = 1; k < TAPS; k++) {
    left += *(const two_pixels *)(run + k * stride) * f->down[k][at];
    right += *(const two_pixels *)(run + k * stride + 2) * f->down[k][at];
  }
  return (one_pixel){left[0], left[1], left[2], left[3]} * f->across[0][at] +
         (one_pixel){left[4], left[5], left[6], left[7]} * f->across[1][at] +
         ((one_pixel){right[0], right[1], right[2], right[3]} * f->across[2][at] +
          (one_pixel){right[4], right[5], right[6], right[7]} * f->across[3][at]);
}

VECTORISED static void sample(const image *to, const one_pixel *from, const double *m, pixel fill) {
  /* Levels are rounded down, and a whole number must not fall short through rounding error. */
  const float slack = 1e-3F;
  const one_pixel outside = {(float)channel_of(fill, 0), (float)channel_of(fill, 1),
                             (float)channel_of(fill, 2)};
  for (int y = 0; y < to->height; y++)
    for (int left = 0; left < to->width; left += STRETCH) {
      footprints f;
      one_pixel sums[STRETCH];
      uint8_t levels[STRETCH * LEVELS_IN_PIXEL];
      locate(&f, to, m, left, y);
      for (int at = 0; at < STRETCH; at++)
        sums[at] = f.corner[at] >= 0 ? interpolate(&f, at, from, to->width + 2 * BORDER) : outside;
      for (size_t i = 0; i < sizeof levels; i++)
        levels[i] = (uint8_t)clip_level((int)(((const float *)sums)[i] + slack));
      int count = to->width - left < STRETCH ? to->width - left : STRETCH;
      memcpy(image_row(to, y) + left, levels, (size_t)count * sizeof(pixel));
    }
}

void image_warp(const image *i, const double m[6], pixel fill, buffer *scratch) {
  size_t count = ((size_t)i->width + 2 * BORDER) * ((size_t)i->height + 2 * BORDER);
  one_pixel *source = buffer_reserve(scratch, count * sizeof(one_pixel));
  spread(source, i);
  sample(i, source, m, fill);
}

void image_rotate(const image *i, double degrees, pixel fill, buffer *scratch) {
  double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
  double x = i->width / 2.0, y = i->height / 2.0;
  double m[] = {cosine, -sine, x - cosine * x + sine * y, sine, cosine, y - sine * x - cosine * y};
  image_warp(i, m, fill, scratch);
}
