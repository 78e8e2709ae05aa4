/* A training step of ResNet-50 with SGD. Each rank has a batch of its own and, as under PyTorch's
 * DDP, its own statistics. */
#include "bench/bench.h"
#include "examples/resnet/model.h"

#include <math.h>

enum { CLASSES = 1000, FULL_SIZE = 224, SMALL_SIZE = 40 };

typedef struct workload {
  int batch; /* for each rank */
  bool autocast;
} workload;

typedef struct training {
  resnet *net;
  gt_optimizer *optimizer;
  gt_graph *graph; /* NULL in eager mode */
  gt_tensor images, labels;
  bool autocast;
} training;

static gt_tensor loss_of(const training *t) {
  return gt_cross_entropy(resnet_forward(t->net, t->images, true), t->labels, NULL);
}

static gt_tensor train(void *context) {
  const training *t = context;
  gt_scope scope = gt_scope_begin();
  if (t->autocast)
    gt_autocast_begin(bench.device, GT_BF16);
  gt_tensor loss = loss_of(t);
  if (t->autocast)
    gt_autocast_end();
  gt_backward(loss);
  gt_optimizer_step(t->optimizer);
  return gt_scope_return(scope, loss);
}

static gt_tensor step_loss(training *t) {
  return t->graph ? gt_graph_run(t->graph) : train(t);
}

static void step(void *context) {
  gt_release(step_loss(context));
}

/* In true f32, and with engines that are not timed. */
static double reference_loss(const training *t) {
  bool recording = gt_set_grad_enabled(false);
  gt_set_deterministic(true);
  gt_set_convolution_tf32(false);
  double loss = gt_item(loss_of(t));
  gt_set_convolution_tf32(true);
  gt_set_deterministic(false);
  gt_set_grad_enabled(recording);
  return loss;
}

/* A small batch is soon learnt by heart, so the error is measured against the first loss. */
static void check_training(training *t, double first_loss) {
  double reference = reference_loss(t);
  double loss = gt_item(step_loss(t));
  if (!(fabs(loss - reference) <= BF16_TOLERANCE * first_loss))
    gt_fail("bench: the loss of ResNet is wrong: it is %g, and %g in f32", loss, reference);
  if (!(loss < first_loss))
    gt_fail("bench: ResNet did not learn: its loss went from %g to %g", first_loss, loss);
}

static void row(workload work, bool graph) {
  const int64_t images = (int64_t)work.batch * gt_world_size();
  const int64_t size = bench.small ? SMALL_SIZE : FULL_SIZE;
  const resnet_config config = {bench.small ? 18 : 50, CLASSES, .per_shard_statistics = true};
  gt_scope scope = gt_scope_begin();
  gt_manual_seed(0);
  training t = {resnet_create(gt_placement_all(bench.device), &config),
                .images = gt_randn(GT_SHAPE(images, 3, size, size), GT_F32, split_rows()),
                .labels = gt_randint(0, CLASSES, GT_SHAPE(images), GT_I64, split_rows()),
                .autocast = work.autocast};
  t.optimizer = gt_sgd(gt_model_parameters(t.net->model), gt_model_parameter_count(t.net->model),
                       GT_OPTIONS(gt_sgd_options, .lr = 0.01, .momentum = 0.9));
  t.graph = graph ? gt_graph_create(train, &t) : NULL;

  double start = synchronized_seconds();
  double first_loss = gt_item(step_loss(&t));
  double first = synchronized_seconds() - start;
  double ms = step_ms(step, &t, 10);

  check_training(&t, first_loss);
  report("resnet50",
         "'batch': %d, 'precision': '%s', 'mode': '%s', 'ranks': %d, 'ms': %.5g, "
         "'images_per_s': %.1f, 'first_step_s': %.4g",
         work.batch, work.autocast ? "bf16" : "f32", graph ? "graph" : "eager", gt_world_size(), ms,
         (double)images / ms * 1e3, first);
  gt_graph_destroy(t.graph);
  gt_optimizer_destroy(t.optimizer);
  resnet_destroy(t.net);
  gt_scope_end(scope);
  gt_memory_trim(bench.device);
}

void bench_resnet(void) {
  static const workload full[] = {{1}, {2}, {4}, {8}, {16}, {256, true}};
  static const workload small[] = {{2, true}};
  for (int i = 0; i < (bench.small ? COUNT_OF(small) : COUNT_OF(full)); i++) {
    row(bench.small ? small[i] : full[i], false);
    row(bench.small ? small[i] : full[i], true);
  }
}
