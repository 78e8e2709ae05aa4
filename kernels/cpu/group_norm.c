/* Group norm in f64, bound by memory. A task takes one group of one image, a chunk of a channel at
 * a time. */
#include "kernels/group_norm.h"
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"

#include <math.h>

enum { ELEMENT_COST = 16 };

/* Goes through the channels [channel, end) of an image. */
typedef struct group_walk {
  int64_t image, channel, end, first;
} group_walk;

static group_walk walk_group(const array *x, const array *statistics, int64_t item) {
  const int64_t groups = statistics->shape.dims[1];
  const int64_t width = x->shape.dims[1] / groups;
  return (group_walk){item / groups, item % groups * width, (item % groups + 1) * width};
}

static void advance(group_walk *w, const array *x) {
  w->first += CHUNK;
  if (w->first >= x->shape.dims[2]) {
    w->first = 0;
    w->channel++;
  }
}

static span part_of(const array *a, const group_walk *w) {
  const int64_t offset = w->image * a->stride[0] + w->channel * a->stride[1];
  return span_part(span_at(a, offset, a->stride[2], a->shape.dims[2]), w->first, CHUNK);
}

static double element_or(const array *a, int64_t at, double absent) {
  return a ? element_load(a->data, a->dtype, at) : absent;
}

static double group_count(const array *x, const group_walk *w) {
  return (double)((w->end - w->channel) * x->shape.dims[2]);
}

/* The mean of x - centre, or of its square. */
static double moment(const array *x, group_walk w, double centre, bool squared) {
  const double count = group_count(x, &w);
  double sum = 0;
  chunk buffer;
  for (; w.channel < w.end; advance(&w, x)) {
    const span part = part_of(x, &w);
    const double *values = span_read(part, GT_F64, &buffer);
    for (int64_t i = 0; i < part.count; i++)
      sum += (values[i] - centre) * (squared ? values[i] - centre : 1);
  }
  return sum / count;
}

static void normalise_groups(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const group_norm_args *args = context;
  chunk buffer;
  double out[CHUNK];
  for (int64_t item = begin; item < end; item++) {
    group_walk w = walk_group(args->x, args->statistics, item);
    const double mean = moment(args->x, w, 0, false);
    const double rstd = 1 / sqrt(moment(args->x, w, mean, true) + args->epsilon);
    element_store(args->statistics->data, args->statistics->dtype, 2 * item, mean);
    element_store(args->statistics->data, args->statistics->dtype, 2 * item + 1, rstd);
    for (; w.channel < w.end; advance(&w, args->x)) {
      const span to = part_of(args->out, &w);
      const double *x = span_read(part_of(args->x, &w), GT_F64, &buffer);
      const double scale = rstd * element_or(args->weight, w.channel, 1);
      const double shift = element_or(args->bias, w.channel, 0);
      for (int64_t i = 0; i < to.count; i++)
        out[i] = (x[i] - mean) * scale + shift;
      span_write(to, GT_F64, out);
    }
  }
}

static void share_groups(cpu_task task, const void *args, const array *x, const array *statistics) {
  const int64_t items = array_count(statistics) / 2;
  cpu_parallel(task, args, items, array_count(x) / max64(items, 1) * ELEMENT_COST, 0);
}

void cpu_group_norm(const group_norm_args *args) {
  share_groups(normalise_groups, args, args->x, args->statistics);
}

/* Writes each channel's sums of dy and of dy z, and adds them up by their weights. */
static void sum_gradients(const group_norm_backward_args *args, group_walk w, double mean,
                          double rstd, double totals[2]) {
  chunk buffers[2];
  while (w.channel < w.end) {
    const int64_t channel = w.channel;
    double sums[2] = {0};
    for (; w.channel == channel; advance(&w, args->x)) {
      const span part = part_of(args->x, &w);
      const double *x = span_read(part, GT_F64, &buffers[0]);
      const double *dy = span_read(part_of(args->dy, &w), GT_F64, &buffers[1]);
      for (int64_t i = 0; i < part.count; i++) {
        sums[0] += dy[i];
        sums[1] += dy[i] * (x[i] - mean);
      }
    }
    const int64_t plane = w.image * args->x->shape.dims[1] + channel;
    element_store(args->dbias->data, args->dbias->dtype, plane, sums[0]);
    element_store(args->dweight->data, args->dweight->dtype, plane, sums[1] * rstd);
    totals[0] += sums[0] * element_or(args->weight, channel, 1);
    totals[1] += sums[1] * rstd * element_or(args->weight, channel, 1);
  }
}

static void differentiate_groups(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const group_norm_backward_args *args = context;
  chunk buffers[2];
  double dx[CHUNK];
  for (int64_t item = begin; item < end; item++) {
    group_walk w = walk_group(args->x, args->statistics, item);
    const double count = group_count(args->x, &w);
    const double mean = element_or(args->statistics, 2 * item, 0);
    const double rstd = element_or(args->statistics, 2 * item + 1, 0);
    double totals[2] = {0};
    sum_gradients(args, w, mean, rstd, totals);
    for (; w.channel < w.end; advance(&w, args->x)) {
      const span to = part_of(args->dx, &w);
      const double *x = span_read(part_of(args->x, &w), GT_F64, &buffers[0]);
      const double *dy = span_read(part_of(args->dy, &w), GT_F64, &buffers[1]);
      const double weight = element_or(args->weight, w.channel, 1);
      for (int64_t i = 0; i < to.count; i++)
        dx[i] = rstd * (dy[i] * weight - (totals[0] + (x[i] - mean) * rstd * totals[1]) / count);
      span_write(to, GT_F64, dx);
    }
  }
}

void cpu_group_norm_backward(const group_norm_backward_args *args) {
  share_groups(differentiate_groups, args, args->x, args->statistics);
}
