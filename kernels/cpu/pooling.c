/* Pooling in f64, bound by memory. A task takes a pixel of its output, a chunk of channels at a
 * time. The gradient gathers from the windows over each input pixel, so no two tasks write one. */
#include "kernels/pooling.h"
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"

#include <math.h>

enum { ELEMENT_COST = 16 };

/* Some channels of one pixel. */
typedef struct spot {
  int64_t image, channel, count;
  int row, column;
} spot;

static span span_of(const array *a, spot at, int row, int column) {
  const int64_t *dims = a->shape.dims;
  int64_t pixel = (at.image * dims[2] + row) * dims[3] + column;
  return span_at(a, pixel * dims[1] + at.channel, 1, at.count);
}

typedef struct pixel_walk {
  const array *out;
  const void *args;
  void (*visit)(const void *args, spot at);
} pixel_walk;

static void visit_pixels(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const pixel_walk *walk = context;
  const int64_t *dims = walk->out->shape.dims;
  for (int64_t pixel = begin; pixel < end; pixel++)
    for (int64_t channel = 0; channel < dims[1]; channel += CHUNK)
      walk->visit(walk->args,
                  (spot){pixel / dims[3] / dims[2], channel, min64(dims[1] - channel, CHUNK),
                         (int)(pixel / dims[3] % dims[2]), (int)(pixel % dims[3])});
}

static void walk_pixels(pixel_walk walk) {
  const int64_t *dims = walk.out->shape.dims;
  cpu_parallel(visit_pixels, &walk, dims[0] * dims[2] * dims[3], dims[1] * ELEMENT_COST, 0);
}

/* Places are f64 so that the loop is of one width. */
static void keep_larger(double *best, double *places, const double *x, int place, int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++) {
    bool wins = x[i] > best[i] || isnan(x[i]);
    places[i] = wins ? place : places[i];
    best[i] = wins ? x[i] : best[i];
  }
}

static void pool_spot(const void *context, spot at) {
  const pool_args *args = context;
  pool_window rows = pool_window_at(&args->rows, at.row);
  pool_window columns = pool_window_at(&args->columns, at.column);
  chunk buffer;
  double result[CHUNK];
  double places[CHUNK];
  for (int64_t i = 0; i < at.count; i++) {
    result[i] = args->maximum ? -INFINITY : 0;
    places[i] = rows.first * args->columns.size + columns.first;
  }
  for (int r = rows.first; r < rows.end; r++) {
    for (int c = columns.first; c < columns.end; c++) {
      span element = span_of(args->in, at, rows.start + r * args->rows.dilation,
                             columns.start + c * args->columns.dilation);
      const double *x = span_read(element, GT_F64, &buffer);
      if (args->maximum)
        keep_larger(result, places, x, r * args->columns.size + c, at.count);
      for (int64_t i = 0; !args->maximum && i < at.count; i++)
        result[i] += x[i];
    }
  }
  for (int64_t i = 0; !args->maximum && i < at.count; i++)
    result[i] /= (double)rows.divisor * columns.divisor;
  span_write(span_of(args->out, at, at.row, at.column), GT_F64, result);
  if (args->places)
    span_write(span_of(args->places, at, at.row, at.column), GT_F64, places);
}

void cpu_pool(const pool_args *args) {
  walk_pixels((pixel_walk){args->out, args, pool_spot});
}

static void add_window(const pool_backward_args *args, spot at, int row, int column, double *sum) {
  pool_window rows = pool_window_at(&args->rows, row);
  pool_window columns = pool_window_at(&args->columns, column);
  int down = at.row - rows.start;
  int across = at.column - columns.start;
  if (down % args->rows.dilation || across % args->columns.dilation)
    return;
  chunk buffers[2];
  const double *dout = span_read(span_of(args->dout, at, row, column), GT_F64, &buffers[0]);
  if (!args->places) {
    for (int64_t i = 0; i < at.count; i++)
      sum[i] += dout[i] / ((double)rows.divisor * columns.divisor);
    return;
  }
  int place = down / args->rows.dilation * args->columns.size + across / args->columns.dilation;
  const double *places = span_read(span_of(args->places, at, row, column), GT_F64, &buffers[1]);
  for (int64_t i = 0; i < at.count; i++) {
    double term = dout[i];
    sum[i] += places[i] == place ? term : 0;
  }
}

static void gather_spot(const void *context, spot at) {
  const pool_backward_args *args = context;
  pool_range rows = pool_windows_over(&args->rows, at.row);
  pool_range columns = pool_windows_over(&args->columns, at.column);
  double sum[CHUNK];
  memset(sum, 0, (size_t)at.count * sizeof *sum);
  for (int row = rows.first; row < rows.end; row++)
    for (int column = columns.first; column < columns.end; column++)
      add_window(args, at, row, column, sum);
  span_write(span_of(args->din, at, at.row, at.column), GT_F64, sum);
}

void cpu_pool_backward(const pool_backward_args *args) {
  walk_pixels((pixel_walk){args->din, args, gather_spot});
}
