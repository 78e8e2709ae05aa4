#include "bench/bench.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WARM_UP_STEPS = 5, ROUNDS = 5, REPLAYS = 5 };

bench_settings bench;

void report(const char *workload, const char *fields, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, fields);
  vsnprintf(text, sizeof text, fields, arguments);
  va_end(arguments);
  for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
    *quote = '"';
  gt_report("{\"workload\": \"%s\", %s}", workload, text);
}

double synchronized_seconds(void) {
  struct timespec now;
  gt_barrier();
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void rivals_ms(void (*step)(void *context), void *const *contexts, int count, int steps,
               double *ms) {
  double times[MOST_RIVALS][ROUNDS];
  if (bench.small)
    steps = 1;
  for (int i = 0; i < count * WARM_UP_STEPS; i++)
    step(contexts[i % count]);
  for (int turn = 0; turn < count * ROUNDS; turn++) {
    double start = synchronized_seconds();
    for (int i = 0; i < steps; i++)
      step(contexts[turn % count]);
    times[turn % count][turn / count] = (synchronized_seconds() - start) / steps * 1e3;
  }
  for (int rival = 0; rival < count; rival++) {
    qsort(times[rival], ROUNDS, sizeof(double), ascending);
    ms[rival] = times[rival][ROUNDS / 2];
  }
}

double step_ms(void (*step)(void *context), void *context, int steps) {
  double ms = 0;
  rivals_ms(step, &context, 1, steps, &ms);
  return ms;
}

typedef struct kernel_run {
  const kernel *kernel;
  tensors kept; /* a replay writes to these again */
} kernel_run;

static gt_tensor run_sets(void *context) {
  kernel_run *run = context;
  const kernel *k = run->kernel;
  for (int set = 0; set < k->set_count; set++) {
    tensors outputs = k->run(k->sets[set], k->context);
    for (int i = 0; i < MOST_TENSORS && !gt_is_null(outputs.at[i]); i++) {
      gt_evaluate(outputs.at[i]);
      if (set > 0)
        continue;
      gt_release(run->kept.at[i]);
      run->kept.at[i] = gt_retain(outputs.at[i]);
    }
  }
  return GT_NONE;
}

static void replay(void *graph) {
  gt_graph_run(graph);
}

double kernel_ms(const kernel *k, tensors *outputs) {
  kernel_run run = {.kernel = k};
  gt_graph *graph = gt_graph_create(run_sets, &run);
  double ms = step_ms(replay, graph, REPLAYS) / k->set_count;
  *outputs = (tensors){0};
  for (int i = 0; i < MOST_TENSORS && !gt_is_null(run.kept.at[i]); i++) {
    outputs->at[i] = gt_contiguous(gt_detach(run.kept.at[i]));
    gt_release(run.kept.at[i]);
  }
  gt_graph_destroy(graph);
  return ms;
}

tensors differentiate(gt_tensor y, gt_tensor dy, tensors inputs, int count) {
  tensors outputs = {{y}};
  gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = dy));
  for (int i = 0; i < count; i++) {
    outputs.at[1 + i] = gt_grad(inputs.at[i]);
    gt_zero_grad(inputs.at[i]);
  }
  return outputs;
}

void check(const char *what, gt_tensor actual, gt_tensor reference, double tolerance) {
  gt_scope scope = gt_scope_begin();
  reference = gt_cast(gt_detach(reference), GT_F32);
  gt_tensor difference = gt_sub(gt_cast(gt_detach(actual), GT_F32), reference);
  double error = gt_item(gt_norm(difference, 2, GT_ALL_DIMS, false)) /
                 gt_item(gt_norm(reference, 2, GT_ALL_DIMS, false));
  if (!(error <= tolerance))
    gt_fail("bench: %s is wrong: its relative error is %g, and %g is allowed", what, error,
            tolerance);
  gt_scope_end(scope);
}

gt_layout split_rows(void) {
  return GT_ON(gt_placement_all(bench.device), GT_S(0));
}

gt_layout broadcast(void) {
  return GT_ON(gt_placement_all(bench.device), GT_B);
}

gt_tensor random_rows(gt_shape shape) {
  return gt_randn(shape, GT_BF16, split_rows());
}

gt_tensor widened_leaf(gt_tensor t) {
  return gt_parameter(gt_cast(gt_detach(t), GT_F32));
}
