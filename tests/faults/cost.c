/* What the ranks' checks add to a training step of ResNet, with each batch copied from the host,
 * and to the smallest collective:
 *
 *   mpirun -n 2 cost_of_checks cpu|cuda
 *
 * Steps take turns with the checks on and off, which no public call can do. Lineages are computed
 * either way. It only measures, so CTest does not run it. */
#include "comm/watch/watch.h"
#include "examples/resnet/model.h"
#include "runtime/allocator.h"
#include "tests/support/testing.h"

#include <stdlib.h>
#include <time.h>

enum { CLASSES = 100, WARM_UP = 3, PAIRS = 21, READS = 20 };

typedef struct workload {
  const char *name;
  gt_sbp batch;
  gt_sharding zero;
  bool is_captured;
} workload;

typedef struct training {
  resnet *net;
  gt_optimizer *optimizer;
  gt_tensor images, labels;
  const float *pixels;
  gt_graph *graph;
} training;

static gt_tensor train(void *context) {
  const training *t = context;
  gt_autocast_begin(GT_CUDA, GT_BF16);
  gt_tensor loss = gt_cross_entropy(resnet_forward(t->net, t->images, true), t->labels, NULL);
  gt_autocast_end();
  gt_backward(loss);
  gt_optimizer_step(t->optimizer);
  return loss;
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void train_from_host(void *context) {
  training *t = context;
  gt_write(t->images, NULL,
           gt_from_host(t->pixels, gt_shape_of(t->images), GT_F32, gt_layout_of(t->images)));
  gt_item(t->graph ? gt_graph_run(t->graph) : train(t));
}

static void read_partial_sum(void *sum) {
  for (int i = 0; i < READS; i++)
    gt_item(*(gt_tensor *)sum);
}

static double seconds_for(void (*work)(void *), void *context) {
  const double start = now();
  gt_scope scope = gt_scope_begin();
  work(context);
  gt_scope_end(scope);
  return now() - start;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void compare(const char *name, void (*work)(void *), void *context) {
  double ratios[PAIRS];
  double unchecked[PAIRS];
  for (int i = 0; i < WARM_UP; i++)
    seconds_for(work, context);
  for (int pair = 0; pair < PAIRS; pair++) {
    double seconds[2];
    for (int turn = 0; turn < 2; turn++) {
      watching.calls = (pair + turn) % 2;
      seconds[watching.calls] = seconds_for(work, context);
    }
    unchecked[pair] = seconds[false];
    ratios[pair] = seconds[true] / seconds[false];
  }
  watching.calls = true;
  qsort(ratios, PAIRS, sizeof *ratios, ascending);
  qsort(unchecked, PAIRS, sizeof *unchecked, ascending);
  gt_report("%-28s %8.3f ms; the checks add %+.2f%% (quartiles %+.2f%% and %+.2f%%)", name,
            unchecked[PAIRS / 2] * 1e3, 100 * (ratios[PAIRS / 2] - 1),
            100 * (ratios[PAIRS / 4] - 1), 100 * (ratios[3 * PAIRS / 4] - 1));
}

static void measure(workload work, gt_shape batch, const float *pixels) {
  gt_placement all = gt_placement_all(test_device);
  gt_scope scope = gt_scope_begin();
  training t = {resnet_create(all, &(resnet_config){18, CLASSES, true, work.zero}),
                .images = gt_zeros(batch, GT_F32, GT_ON(all, work.batch)),
                .labels = gt_zeros(GT_SHAPE(batch.dims[0]), GT_I64, GT_ON(all, work.batch))};
  t.optimizer = gt_sgd(gt_model_parameters(t.net->model), gt_model_parameter_count(t.net->model),
                       GT_OPTIONS(gt_sgd_options, .lr = 0.01));
  t.pixels = pixels;
  t.graph = work.is_captured ? gt_graph_create(train, &t) : NULL;
  compare(work.name, train_from_host, &t);
  gt_graph_destroy(t.graph);
  gt_optimizer_destroy(t.optimizer);
  resnet_destroy(t.net);
  gt_scope_end(scope);
}

static void ignore(const char *warning) {
}

int main(int argc, char **argv) {
  static const workload WORKLOADS[] = {{"split batch", GT_S(0)},
                                       {"split batch, captured", GT_S(0), .is_captured = true},
                                       {"split batch, ZeRO 3", GT_S(0), GT_SHARD_PARAMETERS},
                                       {"broadcast batch", GT_B}};
  if (!test_choose_device(argc, argv))
    return EXIT_SKIPPED;
  memory_set_guards(false);
  gt_set_warning_handler(ignore); /* as Python does, which has split data compared too */
  gt_init(&argc, &argv);
  if (gt_world_size() == 1)
    gt_fail("it needs several ranks, as in: mpirun -n 2 cost_of_checks cpu");
  const gt_shape batch =
      test_device == GT_CUDA ? GT_SHAPE(64, 3, 224, 224) : GT_SHAPE(4, 3, 64, 64);
  float *pixels = checked_calloc((size_t)shape_count(&batch), sizeof *pixels);
  for (int64_t i = 0; i < shape_count(&batch); i++)
    pixels[i] = (float)test_uniform(-1, 1);
  for (int i = 0; i < COUNT_OF(WORKLOADS); i++)
    measure(WORKLOADS[i], batch, pixels);
  free(pixels);
  gt_tensor sum = gt_ones(GT_SCALAR, GT_F32, GT_ON(gt_placement_all(test_device), GT_P));
  compare("20 reads of a partial sum", read_partial_sum, &sum);
  gt_finalize();
}
