/* A kernel's bound follows from the best speeds in the profile. Its time is that bound, times the
 * ratio of time to bound that the samples of the nearest sizes have. */
#include "kernels/speeds.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct sample {
  char kernel[WORK_NAME_BYTES], dtype[WORK_NAME_BYTES];
  double log_sizes[WORK_SIZES];
  double flops, bytes, seconds;
  double best_flops_per_second; /* of its dtype */
  double ratio;
} sample;

static LIST(sample) samples;
static double best_bytes_per_second, smallest_seconds;

void speeds_clear(void) {
  LIST_CLEAR(samples);
}

/* Attention has a kernel for each head size, and its number of heads matters the least. */
static void take_logs(double *logs, const kernel_work *work) {
  static const double ATTENTION_WEIGHTS[WORK_SIZES] = {0.5, 1, 3};
  const bool is_attention = strstr(work->kernel, "attention");
  for (int i = 0; i < WORK_SIZES; i++)
    logs[i] = log2(fmax(work->sizes[i], 1)) * (is_attention ? ATTENTION_WEIGHTS[i] : 1);
}

void speeds_add_sample(const kernel_work *work, double seconds) {
  sample s = {.flops = work->flops, .bytes = work->bytes, .seconds = seconds};
  snprintf(s.kernel, sizeof s.kernel, "%s", work->kernel);
  snprintf(s.dtype, sizeof s.dtype, "%s", work->dtype);
  take_logs(s.log_sizes, work);
  LIST_PUSH(samples, s);
}

/* Arithmetic and memory traffic overlap, but share the GPU's power, so the lesser costs a part. */
static double bound(double flops, double bytes, const sample *like) {
  const double lesser_share = 0.5;
  const double arithmetic = flops > 0 ? flops / like->best_flops_per_second : 0;
  const double memory = bytes / best_bytes_per_second;
  return smallest_seconds + fmax(arithmetic, memory) + lesser_share * fmin(arithmetic, memory);
}

void speeds_fit(double least_seconds) {
  sample *const end = samples.items + samples.count;
  smallest_seconds = least_seconds;
  best_bytes_per_second = 0;
  for (const sample *s = samples.items; s < end; s++)
    best_bytes_per_second = fmax(best_bytes_per_second, s->bytes / s->seconds);
  for (sample *s = samples.items; s < end; s++) {
    for (const sample *other = samples.items; other < end; other++)
      if (!strcmp(s->dtype, other->dtype))
        s->best_flops_per_second = fmax(s->best_flops_per_second, other->flops / other->seconds);
    s->ratio = s->seconds / bound(s->flops, s->bytes, s);
  }
}

bool speeds_have_dtype(const char *dtype) {
  for (int i = 0; i < samples.count; i++)
    if (samples.items[i].flops > 0 && !strcmp(samples.items[i].dtype, dtype))
      return true;
  return false;
}

/* Gives 0 if no sample has these names. NULL stands for any. */
static double interpolate(const kernel_work *work, const char *kernel, const char *dtype) {
  const double nearest = 0.01;
  double logs[WORK_SIZES];
  double total = 0;
  double weights = 0;
  take_logs(logs, work);
  for (const sample *s = samples.items; s < samples.items + samples.count; s++) {
    if ((s->flops > 0) != (work->flops > 0) || (kernel && strcmp(s->kernel, kernel) != 0) ||
        (dtype && strcmp(s->dtype, dtype) != 0))
      continue;
    double squares = nearest;
    for (int i = 0; i < WORK_SIZES; i++)
      squares += (logs[i] - s->log_sizes[i]) * (logs[i] - s->log_sizes[i]);
    const double weight = 1 / (squares * squares);
    total += weight * s->ratio * bound(work->flops, work->bytes, s);
    weights += weight;
  }
  return weights > 0 ? total / weights : 0;
}

/* A kernel that has no samples counts as a plain product, or if it has no arithmetic, as a map. */
double speeds_seconds(const kernel_work *work) {
  const bool computes = work->flops > 0;
  const char *plain = computes ? "matmul" : "map";
  const char *dtype = !computes ? NULL : strcmp(work->dtype, "f16") ? work->dtype : "bf16";
  const char *const tries[][2] = {
      {work->kernel, dtype}, {plain, dtype}, {plain, "bf16"}, {NULL, NULL}};
  double seconds = 0;
  for (size_t i = 0; seconds == 0 && i < sizeof tries / sizeof *tries; i++)
    seconds = interpolate(work, tries[i][0], tries[i][1]);
  return fmax(seconds, smallest_seconds);
}
