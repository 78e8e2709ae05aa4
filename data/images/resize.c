/* Two passes in fixed point, across and then down, rounded to 8 bits after each. Both take weighted
 * sums of vectors of LANES pixels. To get such vectors, the pass across transposes LANES rows at a
 * time. */
#include "data/images/transforms.h"

#include <math.h>
#include <string.h>

enum { LANES = 16, FRACTION_BITS = 22 };

/* The source pixels that make one pixel of the result. */
typedef struct taps {
  int first, count;
  const int32_t *weights;
} taps;

static double cubic(double x) {
  const double a = -0.5;
  x = fabs(x);
  if (x < 1)
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

/* Shrinking widens the filter, which is what antialiases. */
static double filter_width(int length, resize_axis axis) {
  return fmax(1, length / (double)axis.resized);
}

static size_t most_taps(int length, resize_axis axis) {
  return 2 * (size_t)ceil(2 * filter_width(length, axis)) + 1;
}

static void plan_axis(taps *plan, int32_t *weights, int count, int length, resize_axis axis) {
  double scale = length / (double)axis.resized;
  double reach = 2 * filter_width(length, axis);
  double step = 1 / filter_width(length, axis);
  for (int i = 0; i < count; i++) {
    double centre = ((double)(axis.first + i) + 0.5) * scale;
    int first = (int)(centre - reach + 0.5);
    int end = (int)(centre + reach + 0.5);
    first = first < 0 ? 0 : first;
    end = end > length ? length : end;
    plan[i] = (taps){first, end - first, weights};
    double total = 0;
    for (int x = first; x < end; x++)
      total += cubic((x - centre + 0.5) * step);
    for (int x = first; x < end; x++) {
      double weight = cubic((x - centre + 0.5) * step) / total * (1 << FRACTION_BITS);
      *weights++ = (int32_t)(weight + copysign(0.5, weight));
    }
  }
}

INLINE void sum_lines(pixel result[LANES], const pixel *lines, ptrdiff_t stride, const taps *t) {
  int32_t red[LANES], green[LANES], blue[LANES];
  for (int lane = 0; lane < LANES; lane++)
    red[lane] = green[lane] = blue[lane] = 1 << (FRACTION_BITS - 1);
  for (int k = 0; k < t->count; k++, lines += stride) {
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
      red[lane] += t->weights[k] * channel_of(lines[lane], 0);
      green[lane] += t->weights[k] * channel_of(lines[lane], 1);
      blue[lane] += t->weights[k] * channel_of(lines[lane], 2);
    }
  }
#pragma omp simd
  for (int lane = 0; lane < LANES; lane++)
    result[lane] =
        pixel_of(clip_level(red[lane] >> FRACTION_BITS), clip_level(green[lane] >> FRACTION_BITS),
                 clip_level(blue[lane] >> FRACTION_BITS));
}

/* `to` must have room for its height rounded up to a multiple of LANES. */
VECTORISED static void resize_across(const image *to, const image *from, const taps *plan,
                                     bool flip, pixel *strip) {
  int left = plan[0].first;
  int right = plan[to->width - 1].first + plan[to->width - 1].count;
  for (int top = 0; top < from->height; top += LANES) {
    for (int lane = 0; lane < LANES && top + lane < from->height; lane++) {
      const pixel *row = image_row(from, top + lane);
      for (ptrdiff_t x = left; x < right; x++)
        strip[x * LANES + lane] = row[x];
    }
    for (int x = 0; x < to->width; x++) {
      const taps *t = &plan[flip ? to->width - 1 - x : x];
      pixel column[LANES];
      sum_lines(column, strip + (ptrdiff_t)t->first * LANES, LANES, t);
      for (int lane = 0; lane < LANES; lane++)
        image_row(to, top + lane)[x] = column[lane];
    }
  }
}

/* `from` begins at row `top` of the source. Its rows must have room for their width rounded up to a
 * multiple of LANES. */
VECTORISED static void resize_down(const image *to, const image *from, const taps *plan, int top) {
  for (int y = 0; y < to->height; y++)
    for (int x = 0; x < to->width; x += LANES) {
      pixel line[LANES];
      sum_lines(line, image_row(from, plan[y].first - top) + x, from->stride, &plan[y]);
      if (x + LANES <= to->width)
        memcpy(image_row(to, y) + x, line, sizeof line);
      else
        memcpy(image_row(to, y) + x, line, (size_t)(to->width - x) * sizeof(pixel));
    }
}

static size_t whole_lanes(int count) {
  return ((size_t)count + LANES - 1) / LANES * LANES;
}

void image_resize(const image *to, const image *from, resize_axis across, resize_axis down,
                  bool flip, buffer *scratch) {
  size_t plans = (size_t)to->width + (size_t)to->height;
  size_t across_weights = (size_t)to->width * most_taps(from->width, across);
  size_t weight_count = across_weights + (size_t)to->height * most_taps(from->height, down);
  size_t strip_pixels = (size_t)from->width * LANES;
  size_t between_pixels = whole_lanes(to->width) * whole_lanes(from->height);
  taps *plan = buffer_reserve(scratch, plans * sizeof(taps) + weight_count * sizeof(int32_t) +
                                           (strip_pixels + between_pixels) * sizeof(pixel));
  taps *down_plan = plan + to->width;
  int32_t *weights = (int32_t *)(plan + plans);
  pixel *strip = (pixel *)(weights + weight_count);
  plan_axis(plan, weights, to->width, from->width, across);
  plan_axis(down_plan, weights + across_weights, to->height, from->height, down);

  int top = down_plan[0].first;
  int height = down_plan[to->height - 1].first + down_plan[to->height - 1].count - top;
  image needed = image_crop(from, (region){0, top, from->width, height});
  image between = {strip + strip_pixels, to->width, height, (ptrdiff_t)whole_lanes(to->width)};
  resize_across(&between, &needed, plan, flip, strip);
  resize_down(to, &between, down_plan, top);
}
