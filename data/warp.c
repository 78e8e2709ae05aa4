/* Affine warps. The source is first spread into floats, with its edges repeated, so that a pixel of
 * the result is a sum of sixteen vectors with no test for the border. */
#include "data/transforms.h"

#include <math.h>

enum { BORDER = 2 };

typedef float floats __attribute__((vector_size(4 * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(4 * sizeof(int32_t))));

INLINE int clamp_index(int index, int length) {
  index = index < 0 ? 0 : index;
  return index < length ? index : length - 1;
}

VECTORISED static void spread(floats *to, const image *from) {
  for (int y = -BORDER; y < from->height + BORDER; y++) {
    const pixel *row = image_row(from, clamp_index(y, from->height));
    for (int x = -BORDER; x < from->width + BORDER; x++) {
      int32_t p = (int32_t)row[clamp_index(x, from->width)];
      integers levels = (integers){p, p, p, p} >> (integers){0, 8, 16, 24} & 255;
      *to++ = __builtin_convertvector(levels, floats);
    }
  }
}

/* Keys' cubic with a = -1, for the four pixels round a point that lies `d` past the second. */
INLINE floats cubic_weights(float d) {
  const floats constant = {0, 1, 0, 0}, linear = {-1, 0, 1, 0};
  const floats square = {2, -2, 1, -1}, cube = {-1, 1, -1, 1};
  return constant + d * (linear + d * (square + d * cube));
}

INLINE floats weigh(const floats *four, ptrdiff_t stride, floats weights) {
  return (four[0] * weights[0] + four[stride] * weights[1]) +
         (four[2 * stride] * weights[2] + four[3 * stride] * weights[3]);
}

INLINE pixel interpolate(const floats *spread_pixels, ptrdiff_t stride, double x, double y) {
  /* Levels are rounded down, and a whole number must not fall short through rounding error. */
  const float slack = 1e-3F;
  /* Pixels have their centres at halves, so these truncate to the first of the four in `spread`. */
  x += 0.5, y += 0.5;
  int left = (int)x, top = (int)y;
  const floats *corner = spread_pixels + top * stride + left;
  floats across = cubic_weights((float)(x - left));
  floats rows[4] = {weigh(corner, 1, across), weigh(corner + stride, 1, across),
                    weigh(corner + 2 * stride, 1, across), weigh(corner + 3 * stride, 1, across)};
  floats sum = weigh(rows, 1, cubic_weights((float)(y - top))) + slack;
  integers levels = __builtin_convertvector(sum, integers);
  levels = ((levels & (levels > 0)) | (levels > 255)) & 255;
  return pixel_of(levels[0], levels[1], levels[2]);
}

VECTORISED static void sample(const image *to, const floats *from, const double *m, pixel fill) {
  const image i = *to;
  for (int y = 0; y < i.height; y++) {
    pixel *row = image_row(&i, y);
    for (int x = 0; x < i.width; x++) {
      double from_x = m[0] * (x + 0.5) + m[1] * (y + 0.5) + m[2];
      double from_y = m[3] * (x + 0.5) + m[4] * (y + 0.5) + m[5];
      bool inside = from_x >= 0 && from_x < i.width && from_y >= 0 && from_y < i.height;
      row[x] = inside ? interpolate(from, i.width + 2 * BORDER, from_x, from_y) : fill;
    }
  }
}

void image_warp(const image *i, const double m[6], pixel fill, buffer *scratch) {
  size_t count = ((size_t)i->width + 2 * BORDER) * ((size_t)i->height + 2 * BORDER);
  floats *source = buffer_reserve(scratch, count * sizeof(floats));
  spread(source, i);
  sample(i, source, m, fill);
}

void image_rotate(const image *i, double degrees, pixel fill, buffer *scratch) {
  double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
  double x = i->width / 2.0, y = i->height / 2.0;
  double m[] = {cosine, -sine, x - cosine * x + sine * y, sine, cosine, y - sine * x - cosine * y};
  image_warp(i, m, fill, scratch);
}
