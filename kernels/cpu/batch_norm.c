/* Batch norm in f64, bound by memory. A task takes a block of rows, a chunk of channels at a time.
 * Each block has sums of its own, which are then added in order. The shape alone decides the
 * blocks, so the threads have no effect on the result. */
#include "kernels/batch_norm.h"
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "runtime/allocator.h"

#include <math.h>

enum { ELEMENT_COST = 6, MOST_BLOCKS = 64, FEWEST_BLOCK_ROWS = 16 };

/* Channels [first, first + count) of one row. */
typedef struct strip {
  int64_t row, first, count;
} strip;

typedef struct sweep {
  const void *args;
  const array *x;
  int64_t channels, blocks;
  storage *memory;
  /* Each has a value for each channel. A result is (x - mean) * scale + offset + g * gain. */
  double *mean, *variance, *scale, *offset, *gain;
  double *sums; /* [blocks, 2, C] */
  void (*visit)(const struct sweep *s, strip at, double *sums);
} sweep;

static bool sweep_begin(sweep *s, const void *args, const array *x) {
  int64_t channels = x->shape.dims[1];
  int64_t blocks = min64(x->shape.dims[0] / FEWEST_BLOCK_ROWS + 1, MOST_BLOCKS);
  *s = (sweep){.args = args, .x = x, .channels = channels, .blocks = blocks};
  double **vectors[] = {&s->mean, &s->variance, &s->scale, &s->offset, &s->gain, &s->sums};
  int64_t count = sizeof vectors / sizeof *vectors;
  size_t bytes = (size_t)((count + 2 * blocks) * channels) * sizeof(double);
  s->memory = channels ? storage_create(GT_CPU, bytes) : NULL;
  if (!s->memory)
    return false;
  memset(s->memory->data, 0, bytes);
  for (int i = 0; i < count; i++)
    *vectors[i] = (double *)s->memory->data + i * channels;
  return true;
}

static void sweep_blocks(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const sweep *s = context;
  int64_t rows = s->x->shape.dims[0];
  for (int64_t block = begin; block < end; block++)
    for (int64_t row = rows * block / s->blocks; row < rows * (block + 1) / s->blocks; row++)
      for (int64_t first = 0; first < s->channels; first += CHUNK)
        s->visit(s, (strip){row, first, min64(s->channels - first, CHUNK)},
                 s->sums + 2 * block * s->channels + first);
}

/* Leaves the totals in the first block's sums. */
static void sweep_run(sweep *s, void (*visit)(const sweep *s, strip at, double *sums)) {
  int64_t width = 2 * s->channels;
  s->visit = visit;
  memset(s->sums, 0, (size_t)(s->blocks * width) * sizeof(double));
  cpu_parallel(sweep_blocks, s, s->blocks, array_count(s->x) / s->blocks * ELEMENT_COST, 0);
  for (int64_t i = width; i < s->blocks * width; i += width)
    for (int64_t c = 0; c < width; c++)
      s->sums[c] += s->sums[i + c];
}

static span span_of(const array *a, strip at) {
  return span_part(span_of_row(a, at.row), at.first, at.count);
}

static double value_at(const array *a, int64_t index, double absent) {
  return a ? element_load(a->data, a->dtype, index) : absent;
}

static void set_value(const array *a, int64_t index, double value) {
  if (a)
    element_store(a->data, a->dtype, index, value);
}

static void add_deviations(const sweep *s, strip at, double *sums) {
  chunk buffer;
  const double *x = span_read(span_of(s->x, at), GT_F64, &buffer);
  INDEPENDENT
  for (int64_t i = 0; i < at.count; i++) {
    double deviation = x[i] - s->mean[at.first + i];
    sums[i] += deviation;
    sums[s->channels + i] += deviation * deviation;
  }
}

/* These two set the mean and the variance, and give the count. */
static double measure(sweep *s) {
  double rows = (double)s->x->shape.dims[0];
  for (int pass = 0; rows > 0 && pass < 2; pass++) {
    sweep_run(s, add_deviations);
    for (int64_t c = 0; c < s->channels; c++) {
      s->mean[c] += s->sums[c] / rows;
      s->variance[c] = s->sums[s->channels + c] / rows;
    }
  }
  return rows;
}

static double merge(sweep *s, const array *moments) {
  double count = 0;
  for (int64_t at = 0; at < array_count(moments); at += MOMENTS * s->channels) {
    double added = value_at(moments, at, 0);
    count += added;
    for (int64_t c = 0; added > 0 && c < s->channels; c++) {
      double share = added / count;
      double gap = value_at(moments, at + MOMENT_MEAN * s->channels + c, 0) - s->mean[c];
      s->mean[c] += share * gap;
      s->variance[c] = (1 - share) * (s->variance[c] + share * gap * gap) +
                       value_at(moments, at + MOMENT_DEVIATION * s->channels + c, 0) / count;
    }
  }
  return count;
}

void cpu_batch_moments(const batch_moments_args *args) {
  sweep s;
  if (!sweep_begin(&s, args, args->x))
    return;
  double count = measure(&s);
  for (int64_t c = 0; c < s.channels; c++) {
    set_value(args->moments, MOMENT_COUNT * s.channels + c, count);
    set_value(args->moments, MOMENT_MEAN * s.channels + c, s.mean[c]);
    set_value(args->moments, MOMENT_DEVIATION * s.channels + c, s.variance[c] * count);
  }
  storage_release(s.memory);
}

/* A strip's first byte of a mask, and how many channels share each byte. */
static uint8_t *mask_of(const sweep *s, const array *mask, strip at, int *bits) {
  *bits = (int)(s->channels / mask->shape.dims[1]);
  return (uint8_t *)mask->data + (at.row * s->channels + at.first) / *bits;
}

static void write_mask(const sweep *s, const array *mask, strip at, const double *y) {
  int bits = 0;
  uint8_t *byte = mask_of(s, mask, at, &bits);
  for (int64_t i = 0; i < at.count; i += bits) {
    unsigned passed = 0;
    for (int bit = 0; bit < bits && i + bit < at.count; bit++)
      passed |= (unsigned)(y[i + bit] != 0) << bit;
    *byte++ = (uint8_t)passed;
  }
}

static void normalise(const sweep *s, strip at, double *sums) {
  (void)sums;
  const batch_norm_args *args = s->args;
  chunk buffer;
  double y[CHUNK];
  const double *x = span_read(span_of(s->x, at), GT_F64, &buffer);
  for (int64_t i = 0, c = at.first; i < at.count; i++, c++)
    y[i] = (x[i] - s->mean[c]) * s->scale[c] + s->offset[c];
  if (args->residual) {
    const double *residual = span_read(span_of(args->residual, at), GT_F64, &buffer);
    for (int64_t i = 0; i < at.count; i++)
      y[i] += residual[i];
  }
  if (args->relu)
    for (int64_t i = 0; i < at.count; i++)
      y[i] = y[i] <= 0 ? 0 : y[i];
  if (args->mask)
    write_mask(s, args->mask, at, y);
  span_write(span_of(args->out, at), GT_F64, y);
}

static void blend(const running_update *update, const array *running, int64_t c, double value) {
  set_value(running, c, update->keep * value_at(running, c, 0) + update->take * value);
}

void cpu_batch_norm(const batch_norm_args *args) {
  sweep s;
  if (!sweep_begin(&s, args, args->x))
    return;
  double count = args->mean ? 0 : args->moments ? merge(&s, args->moments) : measure(&s);
  const running_update *update = &args->running;
  for (int64_t c = 0; c < s.channels; c++) {
    double rstd = 1 / sqrt(value_at(args->variance, c, s.variance[c]) + args->epsilon);
    s.mean[c] = value_at(args->mean, c, s.mean[c]);
    s.scale[c] = rstd * value_at(args->weight, c, 1);
    s.offset[c] = value_at(args->bias, c, 0);
    set_value(args->statistics, c, s.mean[c]);
    set_value(args->statistics, s.channels + c, rstd);
    blend(update, update->mean, c, s.mean[c]);
    blend(update, update->variance, c, s.variance[c] * count / fmax(count - 1, 1));
  }
  sweep_run(&s, normalise);
  storage_release(s.memory);
}

/* Sets g to dy plus the addend, where the mask is set. */
static void read_gradient(const sweep *s, strip at, double *g) {
  const batch_norm_backward_args *args = s->args;
  span dy = span_of(args->dy, at);
  span_copy(&(span){g, GT_F64, 1, at.count}, &dy);
  if (args->addend) {
    chunk buffer;
    const double *addend = span_read(span_of(args->addend, at), GT_F64, &buffer);
    for (int64_t i = 0; i < at.count; i++)
      g[i] += addend[i];
  }
  if (!args->mask)
    return;
  int bits = 0;
  const uint8_t *byte = mask_of(s, args->mask, at, &bits);
  for (int64_t i = 0; i < at.count; i += bits, byte++) {
    for (int bit = 0; bit < bits; bit++) {
      const double either[] = {0, g[i + bit]}; /* a branch would be mispredicted half the time */
      g[i + bit] = either[*byte >> bit & 1];
    }
  }
}

static void add_gradients(const sweep *s, strip at, double *sums) {
  const batch_norm_backward_args *args = s->args;
  chunk buffers[2];
  read_gradient(s, at, (double *)&buffers[0]);
  const double *g = (const double *)&buffers[0];
  if (args->masked) {
    span_write(span_of(args->masked, at), GT_F64, g);
    g = span_read(span_of(args->masked, at), GT_F64, &buffers[0]);
  }
  const double *x = span_read(span_of(s->x, at), GT_F64, &buffers[1]);
  INDEPENDENT
  for (int64_t i = 0; i < at.count; i++) {
    sums[i] += g[i];
    sums[s->channels + i] += g[i] * (x[i] - s->mean[at.first + i]);
  }
}

static void write_dx(const sweep *s, strip at, double *sums) {
  (void)sums;
  const batch_norm_backward_args *args = s->args;
  chunk buffer;
  double dx[CHUNK];
  const double *g = dx;
  if (args->masked)
    g = span_read(span_of(args->masked, at), GT_F64, dx);
  else
    read_gradient(s, at, dx);
  const double *x = span_read(span_of(s->x, at), GT_F64, &buffer);
  for (int64_t i = 0, c = at.first; i < at.count; i++, c++)
    dx[i] =
        g[i] * s->gain[c] + (args->count ? (x[i] - s->mean[c]) * s->scale[c] + s->offset[c] : 0);
  span_write(span_of(args->dx, at), GT_F64, dx);
}

void cpu_batch_norm_backward(const batch_norm_backward_args *args) {
  sweep s;
  if (!sweep_begin(&s, args, args->x))
    return;
  for (int64_t c = 0; c < s.channels; c++)
    s.mean[c] = value_at(args->statistics, c, 0);
  if (!args->totals)
    sweep_run(&s, add_gradients);
  double count = (double)max64(args->count, 1);
  for (int64_t c = 0; c < s.channels; c++) {
    double rstd = value_at(args->statistics, s.channels + c, 0);
    double g = value_at(args->totals, c, s.sums[c]);
    double gz = value_at(args->totals, s.channels + c, s.sums[s.channels + c] * rstd);
    set_value(args->sums, c, g);
    set_value(args->sums, s.channels + c, gz);
    set_value(args->dbias, c, g);
    set_value(args->dweight, c, gz);
    s.gain[c] = rstd * value_at(args->weight, c, 1);
    s.scale[c] = -s.gain[c] * rstd * gz / count;
    s.offset[c] = -s.gain[c] * g / count;
  }
  if (args->dx)
    sweep_run(&s, write_dx);
  storage_release(s.memory);
}
