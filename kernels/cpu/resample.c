/* Resampling in f64, bound by memory. The terms of each position along each axis are tabled first.
 * A task then takes a row of the result: it adds up the input's rows by their weights, and
 * resamples that sum along the width. */
#include "kernels/resample.h"
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "runtime/error.h"

#include <stdlib.h>

enum { DEPTH, ROWS, COLUMNS, ELEMENT_COST = 16 };

typedef struct term_table {
  pool_range *terms;
  double *weights; /* `most` for each position */
  int64_t most;
} term_table;

typedef struct resampling {
  const resample_args *args;
  term_table tables[RESAMPLED_AXES];
  int64_t inner; /* the elements at each position */
} resampling;

static term_table make_table(const resample_axis *axis, bool transposed, int64_t count) {
  term_table table = {.most = resample_most_terms(axis, transposed)};
  table.terms = checked_calloc((size_t)count, sizeof *table.terms);
  table.weights = checked_calloc((size_t)(count * table.most), sizeof *table.weights);
  for (int at = 0; at < count; at++) {
    const pool_range terms = table.terms[at] = resample_terms(axis, transposed, at);
    for (int t = terms.first; t < terms.end; t++)
      table.weights[at * table.most + t - terms.first] =
          transposed ? resample_weight(axis, t, at) : resample_weight(axis, at, t);
  }
  return table;
}

static double weight_of(const term_table *table, int64_t at, int term) {
  return table->weights[at * table->most + term - table->terms[at].first];
}

static void add_scaled(double *sum, const double *x, double weight, int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; i++)
    sum[i] += weight * x[i];
}

static void resample_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  const resampling *r = context;
  const term_table *tables = r->tables;
  const int64_t *in = r->args->from->shape.dims + 2;
  const int64_t *out = r->args->to->shape.dims + 2;
  const int64_t in_row = in[COLUMNS] * r->inner;
  const int64_t out_row = out[COLUMNS] * r->inner;
  double *buffer = scratch;
  double *sum = buffer + in_row;
  double *result = sum + in_row;
  for (int64_t item = begin; item < end; item++) {
    const int64_t row = item % out[ROWS];
    const int64_t depth = item / out[ROWS] % out[DEPTH];
    const int64_t image = item / out[ROWS] / out[DEPTH];
    memset(sum, 0, (size_t)(in_row + out_row) * sizeof *sum);
    for (int d = tables[DEPTH].terms[depth].first; d < tables[DEPTH].terms[depth].end; d++) {
      for (int h = tables[ROWS].terms[row].first; h < tables[ROWS].terms[row].end; h++) {
        const int64_t first = ((image * in[DEPTH] + d) * in[ROWS] + h) * in_row;
        add_scaled(sum, span_read(span_at(r->args->from, first, 1, in_row), GT_F64, buffer),
                   weight_of(&tables[DEPTH], depth, d) * weight_of(&tables[ROWS], row, h), in_row);
      }
    }
    for (int64_t at = 0; at < out[COLUMNS]; at++)
      for (int w = tables[COLUMNS].terms[at].first; w < tables[COLUMNS].terms[at].end; w++)
        add_scaled(result + at * r->inner, sum + w * r->inner, weight_of(&tables[COLUMNS], at, w),
                   r->inner);
    span_write(span_at(r->args->to, item * out_row, 1, out_row), GT_F64, result);
  }
}

void cpu_resample(const resample_args *args) {
  const int64_t *out = args->to->shape.dims;
  if (array_count(args->to) == 0)
    return;
  resampling r = {args, .inner = args->channels_last ? out[1] : 1};
  for (int a = 0; a < RESAMPLED_AXES; a++)
    r.tables[a] = make_table(&args->axes[a], args->transposed, out[2 + a]);
  const int64_t out_row = out[2 + COLUMNS] * r.inner;
  const int64_t scratch = 2 * args->from->shape.dims[2 + COLUMNS] * r.inner + out_row;
  cpu_parallel(resample_rows, &r, array_count(args->to) / out_row, scratch * ELEMENT_COST,
               (size_t)scratch * sizeof(double));
  for (int a = 0; a < RESAMPLED_AXES; a++) {
    free(r.tables[a].terms);
    free(r.tables[a].weights);
  }
}

static void find_largest(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const window_argmax_args *args = context;
  const pool_axis *axes = args->axes;
  for (int64_t item = begin; item < end; item++) {
    pool_window w[RESAMPLED_AXES];
    int64_t plane = item;
    for (int a = COLUMNS; a >= 0; plane /= axes[a--].out)
      w[a] = pool_window_at(&axes[a], (int)(plane % axes[a].out));
    const int64_t first = plane * shape_span(&args->in->shape, 2, 2 + RESAMPLED_AXES);
    int64_t found = -1;
    double best = 0;
    for (int d = w[DEPTH].first; d < w[DEPTH].end; d++) {
      for (int h = w[ROWS].first; h < w[ROWS].end; h++) {
        for (int c = w[COLUMNS].first; c < w[COLUMNS].end; c++) {
          const int64_t place = window_place(axes, w, d, h, c);
          const double x = element_load(args->in->data, args->in->dtype, first + place);
          if (found < 0 || x > best || isnan(x)) {
            found = place;
            best = x;
          }
        }
      }
    }
    ((int64_t *)args->places->data)[item] = max64(found, 0);
  }
}

void cpu_window_argmax(const window_argmax_args *args) {
  cpu_parallel(find_largest, args, array_count(args->places), 4 * ELEMENT_COST, 0);
}
