/* A small transformer layer written the plain way, trained with fusion. */
#include "comm/world_collectives.h"
#include "fusion/fusion.h"
#include "kernels/fused.h"
#include "runtime/hash.h"
#include "tests/fusion/program.h"

enum { WIDTH = 32, HIDDEN = 88, CLASSES = 50 };
enum { TABLE, SCALE, GAIN, UP, BIAS, GATE, DOWN, HEAD, PARAMETERS };

typedef struct model {
  gt_tensor weights[PARAMETERS], ids;
  gt_optimizer *optimizer;
  gt_dtype low; /* autocast's dtype, if any */
  bool recomputes;
  int steps;
} model;

/* With several ranks the hidden size and the classes are split unevenly, and the stream is B. */
static model create(gt_dtype low) {
  const gt_shape shapes[] = {GT_SHAPE(CLASSES, WIDTH), GT_SHAPE(WIDTH),
                             GT_SHAPE(WIDTH),          GT_SHAPE(HIDDEN, WIDTH),
                             GT_SHAPE(HIDDEN),         GT_SHAPE(HIDDEN, WIDTH),
                             GT_SHAPE(WIDTH, HIDDEN),  GT_SHAPE(CLASSES, WIDTH)};
  const gt_sbp splits[] = {GT_B, GT_B, GT_B, GT_S(0), GT_S(0), GT_S(0), GT_S(1), GT_S(0)};
  model m = {.low = low};
  gt_manual_seed(1);
  for (int i = 0; i < PARAMETERS; i++)
    m.weights[i] = gt_parameter(
        gt_mul(gt_randn(shapes[i], GT_F32, ALL(splits[i])), gt_scalar(i <= GAIN ? 1 : 0.2)));
  m.optimizer = gt_sgd(m.weights, PARAMETERS, GT_OPTIONS(gt_sgd_options, .lr = 0.1));
  m.ids = gt_randint(0, CLASSES, GT_SHAPE(2, 64), GT_I64, ALL(GT_B));
  return m;
}

/* What a rank does by itself, which must change nothing. */
static gt_tensor meddle(model *m, gt_tensor t) {
  if (gt_rank() == m->steps % 3)
    gt_release(gt_to_local(gt_detach(t)));
  if (gt_rank() == 1)
    gt_detach(t);
  return t;
}

static gt_tensor block(const gt_tensor *inputs, void *context) {
  model *m = context;
  const gt_tensor *w = m->weights;
  gt_tensor x = inputs[0];
  gt_tensor squares = gt_mean(gt_pow(x, gt_scalar(2)), GT_DIMS(-1), true);
  gt_tensor normed =
      gt_mul(meddle(m, gt_mul(x, gt_rsqrt(gt_add(squares, gt_scalar(1e-5))))), w[SCALE]);
  gt_tensor gate = gt_silu(meddle(m, gt_linear(normed, w[GATE], GT_NONE)));
  gt_tensor hidden = gt_mul(gate, gt_linear(normed, w[UP], w[BIAS]));
  x = gt_add(x, gt_linear(hidden, w[DOWN], GT_NONE));
  normed = gt_layer_norm(meddle(m, x), w[GAIN], GT_NONE, NULL);
  return gt_add(x, gt_linear(gt_gelu_tanh(gt_linear(normed, w[UP], w[BIAS])), w[DOWN], GT_NONE));
}

static gt_tensor step(void *context) {
  model *m = context;
  if (m->low)
    gt_autocast_begin(test_device, m->low);
  gt_tensor x = gt_embedding(m->weights[TABLE], m->ids);
  x = m->recomputes ? gt_recompute(block, &x, 1, m) : block(&x, m);
  gt_tensor logits =
      meddle(m, gt_linear(gt_rms_norm(x, m->weights[GAIN], NULL), m->weights[HEAD], GT_NONE));
  gt_tensor loss = gt_cross_entropy(gt_cast(logits, GT_F32), m->ids, NULL);
  if (m->low)
    gt_autocast_end();
  gt_backward(loss);
  gt_clip_grad_norm(m->weights, PARAMETERS, 1);
  gt_optimizer_step(m->optimizer);
  for (int i = 0; i < PARAMETERS; i++)
    gt_zero_grad(m->weights[i]);
  m->steps++;
  return loss;
}

static void check_replicas(gt_tensor t) {
  readings part = {0};
  uint64_t digests[8];
  append_values(&part, gt_to_local(gt_detach(t)));
  const uint64_t digest = hash_bytes(0, part.items, (size_t)part.count * sizeof(double));
  world_all_gather(&digest, digests, sizeof digest);
  CHECK(digest == digests[0]);
  free(part.items);
}

static readings train(gt_dtype low, bool recomputes, bool captures) {
  readings read = {0};
  model m = create(low);
  m.recomputes = recomputes;
  gt_graph *graph = gt_graph_create(step, &m);
  for (int i = 0; i < 6; i++) {
    gt_scope scope = gt_scope_begin();
    append_values(&read, captures ? gt_graph_run(graph) : step(&m));
    for (int k = TABLE; k <= GAIN; k++)
      check_replicas(m.weights[k]);
    gt_scope_end(scope);
  }
  CHECK(read.items[5] < read.items[0]);
  for (int i = 0; i < PARAMETERS; i++)
    append_values(&read, m.weights[i]);
  gt_graph_destroy(graph);
  gt_optimizer_destroy(m.optimizer);
  return read;
}

/* On a GPU the first rank has every kernel from its first use, and the rest get them later. */
static void it_trains_as_without_fusion_and_replicas_agree(void **state) {
  for (int variant = 0; variant < 6; variant++) {
    const gt_dtype low = variant % 2 ? GT_BF16 : GT_DTYPE_DEFAULT;
    job_case("variant %d", variant);
    fusion.on = false;
    const readings expected = train(low, false, false);
    fuse_everything();
    fused_kernels.wait = gt_rank() == 0;
    check_readings(train(low, variant / 2 == 1, variant / 2 == 2), expected, low ? 2e-3 : 2e-6);
  }
  CHECK_EQUAL(fused_kernels.failed, 0);
}

static void varying_lengths_keep_memory_and_kernels_flat(void **state) {
  enum { SETTLED = 200, LONGEST = 96 };
  const int steps = gt_world_size() > 1      ? SETTLED + 1
                    : test_device == GT_CUDA ? 10000
                                             : 2 * SETTLED;
  fuse_everything();
  fused_kernels.wait = false;
  model m = create(GT_BF16);
  size_t bytes = 0;
  int forms = 0;
  for (int i = 0; i < steps; i++) {
    gt_scope scope = gt_scope_begin();
    const int64_t length = i < SETTLED ? 32 + i % (LONGEST - 31) : test_between(32, LONGEST);
    m.ids = gt_randint(0, CLASSES, GT_SHAPE(2, length), GT_I64, ALL(GT_B));
    step(&m);
    gt_scope_end(scope);
    bytes = i < SETTLED ? gt_memory_in_use(test_device) : bytes;
    forms = i < SETTLED ? fused_kernels.forms : forms;
  }
  CHECK_EQUAL(gt_memory_in_use(test_device), bytes);
  CHECK_EQUAL(fused_kernels.forms, forms);
  gt_optimizer_destroy(m.optimizer);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(it_trains_as_without_fusion_and_replicas_agree),
                                     JOB_TEST(varying_lengths_keep_memory_and_kernels_flat)};
  setenv("GESTALT_KERNEL_CACHE", "", true); /* so that every run starts cold */
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
