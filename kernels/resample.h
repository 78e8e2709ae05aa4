/* Weighted windows over the last three dimensions of floats [N, C, D, H, W]: interpolation, and the
 * pools that pooling.h lacks. An element's weight is the product of one for each axis. The kernels
 * are deterministic. */
#ifndef KERNELS_RESAMPLE_H
#define KERNELS_RESAMPLE_H

#include "kernels/pooling.h"

#include <math.h>

GT_BEGIN_DECLS

enum { RESAMPLED_AXES = 3 };

typedef enum resample_filter {
  FILTER_BOX, /* the mean of a pool's window */
  FILTER_NEAREST,
  FILTER_NEAREST_EXACT,
  FILTER_LINEAR,
  FILTER_CUBIC,
  FILTER_SMOOTH_LINEAR, /* these two widen as the image shrinks, against aliasing */
  FILTER_SMOOTH_CUBIC,
} resample_filter;

typedef struct resample_axis {
  pool_axis windows; /* any filter but a box takes only its sizes */
  int filter;
  int aligns_corners; /* the first centres coincide, and not the first edges */
  int rounds;         /* positions are rounded to f32, as PyTorch's are unless the dtype is f64 */
  double scale;       /* inputs to an output */
} resample_axis;

/* Where an output's centre lies among the inputs. */
PORTABLE double resample_centre(const resample_axis *axis, int out) {
  const double half = axis->aligns_corners ? 0 : 0.5;
  if (!axis->rounds)
    return (out + half) * axis->scale - half;
  const double edge = (out + half) * (float)axis->scale;
  return axis->filter >= FILTER_SMOOTH_LINEAR ? (float)edge - half : (float)(edge - half);
}

/* How far a filter reaches to each side, in inputs. */
PORTABLE double resample_reach(const resample_axis *axis) {
  const bool is_cubic = axis->filter == FILTER_CUBIC || axis->filter == FILTER_SMOOTH_CUBIC;
  const bool widens = axis->filter >= FILTER_SMOOTH_LINEAR && axis->scale > 1;
  return (is_cubic ? 2 : 1) * (widens ? axis->scale : 1);
}

PORTABLE int resample_clamp(double position, int last) {
  return position < 0 ? 0 : position > last ? last : (int)position;
}

/* The inputs of an output. Neither end falls as `out` rises. */
PORTABLE pool_range resample_inputs(const resample_axis *axis, int out) {
  const int last = axis->windows.in - 1;
  const double centre = resample_centre(axis, out);
  const double reach = resample_reach(axis);
  pool_range range = {0, 0};
  if (axis->filter == FILTER_BOX) {
    const pool_window window = pool_window_at(&axis->windows, out);
    range.first = window.start + window.first;
    range.end = window.start + window.end;
  } else if (axis->filter <= FILTER_NEAREST_EXACT) { /* in f32, to pick what PyTorch picks */
    const float place = (float)out + (axis->filter == FILTER_NEAREST ? 0.0F : 0.5F);
    range.first = resample_clamp(place * (float)axis->scale, last);
    range.end = range.first + 1;
  } else {
    range.first = resample_clamp(floor(centre - reach) + 1, last);
    range.end = resample_clamp(floor(centre + reach), last) + 1;
  }
  return range;
}

/* Keys's cubic (1981), or the triangle, at a distance from the centre. */
PORTABLE double resample_curve(int filter, double distance) {
  const double x = fabs(distance);
  const double a = filter == FILTER_CUBIC ? -0.75 : -0.5;
  if (filter == FILTER_LINEAR || filter == FILTER_SMOOTH_LINEAR)
    return x < 1 ? 1 - x : 0;
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

/* A plain filter repeats the edge, and a smooth one shares out what falls beyond it. */
PORTABLE double resample_weight(const resample_axis *axis, int out, int in) {
  if (axis->filter <= FILTER_NEAREST_EXACT)
    return axis->filter == FILTER_BOX ? 1.0 / pool_window_at(&axis->windows, out).divisor : 1;
  const double centre = resample_centre(axis, out);
  double sum = 0;
  if (axis->filter <= FILTER_CUBIC) {
    for (int k = -1; k <= 2; k++)
      if (resample_clamp(floor(centre) + k, axis->windows.in - 1) == in)
        sum += resample_curve(axis->filter, floor(centre) + k - centre);
    return sum;
  }
  const double width = axis->scale > 1 ? axis->scale : 1;
  const pool_range inputs = resample_inputs(axis, out);
  for (int i = inputs.first; i < inputs.end; i++)
    sum += resample_curve(axis->filter, (i - centre) / width);
  return sum != 0 ? resample_curve(axis->filter, (in - centre) / width) / sum : 0;
}

/* How many outputs have all their inputs before `in`, or with `begun` any of them up to it. */
PORTABLE int resample_outputs_before(const resample_axis *axis, int in, bool begun) {
  int low = 0;
  for (int high = axis->windows.out; low < high;) {
    const int middle = low + (high - low) / 2;
    const pool_range inputs = resample_inputs(axis, middle);
    if ((begun ? inputs.first : inputs.end) <= in)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* What position `at` of a kernel's result is a sum over. */
PORTABLE pool_range resample_terms(const resample_axis *axis, bool transposed, int at) {
  if (!transposed)
    return resample_inputs(axis, at);
  pool_range outputs = {resample_outputs_before(axis, at, false),
                        resample_outputs_before(axis, at, true)};
  return outputs;
}

/* A bound on the number of those terms. Its last part allows for positions that are rounded. */
static inline int64_t resample_most_terms(const resample_axis *axis, bool transposed) {
  const pool_axis *w = &axis->windows;
  const bool is_box = axis->filter == FILTER_BOX;
  const double step = !is_box ? axis->scale : w->size ? w->stride : (double)w->in / w->out;
  const double span = (!is_box ? 2 * resample_reach(axis) : w->size ? w->size : step) + 2;
  return (int64_t)(transposed ? fmin(span / step + 2 + w->out * 0x1p-21, w->out)
                              : fmin(span, w->in));
}

/* Both arrays are packed, in one order. What lies between two images of a channel has fewer than
 * 2^31 elements. With `transposed`, `from` is the gradient of the outputs, and `to` gets that of
 * the inputs. */
typedef struct resample_args {
  const array *to, *from;
  resample_axis axes[RESAMPLED_AXES];
  bool channels_last, transposed;
} resample_args;

/* `places` (i64) gets the row-major position, within its D, H and W, of the first largest element
 * of each window, or of its last NaN. Both arrays are dense. */
typedef struct window_argmax_args {
  const array *places, *in;
  pool_axis axes[RESAMPLED_AXES];
} window_argmax_args;

PORTABLE int64_t window_place(const pool_axis *axes, const pool_window *windows, int depth, int row,
                              int column) {
  const int steps[RESAMPLED_AXES] = {depth, row, column};
  int64_t place = 0;
  for (int a = 0; a < RESAMPLED_AXES; a++)
    place = place * axes[a].in + (windows[a].start + steps[a] * axes[a].dilation);
  return place;
}

#define EACH_RESAMPLE_KERNEL(X) X(resample) X(window_argmax)
EACH_RESAMPLE_KERNEL(DECLARE_KERNEL)

GT_END_DECLS
#endif
