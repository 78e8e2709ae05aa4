/* The Llama of the examples under mixes of every parallelism, on 4 or 8 ranks: its losses are those
 * of one rank, and its collectives those that hand-written code would make. */
#include "examples/gpt/trainer.h"
#include "tests/engine/job.h"

enum { VOCABULARY = 22, CONTEXT = 8, WIDTH = 32, LAYERS = 4, ROWS = 2, M = 3, STEPS = 2 };
enum { BLOCK_PARAMETERS = 9, KINDS = GT_EXCHANGE + 1 };
static const gpt_config CONFIG = {VOCABULARY, CONTEXT,          WIDTH,          8,
                                  LAYERS,     .is_llama = true, .key_heads = 4, .hidden = 24};

typedef struct run {
  double losses[STEPS + 1];
  int64_t counts[KINDS]; /* of the last step */
} run;

/* The last loss is an evaluation. */
static run train(gpt_plan plan) {
  run r = {0};
  gt_scope scope = gt_scope_begin();
  plan.device = test_device;
  gt_manual_seed(1);
  gpt model = gpt_create(CONFIG, plan);
  trainer t = trainer_create(&model, (trainer_settings){.lr = 1e-2, .micro_batches = M});
  const gt_shape shape = GT_SHAPE(ROWS, CONTEXT);
  gpt_batch batches[M];
  for (int i = 0; i < M; i++)
    batches[i] = (gpt_batch){
        gt_randint(0, VOCABULARY, shape, GT_I32, gpt_batch_layout(&model, 0)),
        gt_randint(0, VOCABULARY, shape, GT_I32, gpt_batch_layout(&model, model.stages - 1))};
  for (int step = 0; step < STEPS; step++) {
    gt_collective_reset();
    gt_tensor loss = trainer_step(&t, batches);
    for (gt_collective kind = 0; kind <= GT_EXCHANGE; kind++)
      r.counts[kind] = gt_collective_count(kind);
    r.losses[step] = gt_item(loss);
  }
  r.losses[STEPS] = gt_item(trainer_evaluate(&t, batches));
  trainer_destroy(&t);
  gpt_destroy(&model);
  gt_scope_end(scope);
  return r;
}

static run check_losses(gpt_plan plan, double tolerance) {
  static run alone;
  if (alone.losses[0] == 0)
    alone = train((gpt_plan){0});
  const run r = train(plan);
  CHECK(alone.losses[STEPS] < alone.losses[0] - 0.1);
  for (int step = 0; step <= STEPS; step++)
    CHECK_NEAR(r.losses[step], alone.losses[step], tolerance);
  return r;
}

/* A step also sums the gradients' norm. */
static void check_counts(const run *r, int gathers, int scatters, int sums, int all_to_alls,
                         int exchanges) {
  CHECK_EQUAL(r->counts[GT_ALL_GATHER], gathers);
  CHECK_EQUAL(r->counts[GT_REDUCE_SCATTER], scatters);
  CHECK_EQUAL(r->counts[GT_ALL_REDUCE], sums + 1);
  CHECK_EQUAL(r->counts[GT_ALL_TO_ALL], all_to_alls);
  CHECK_EQUAL(r->counts[GT_EXCHANGE], exchanges);
}

/* Each of a block's two branches gathers and scatters once each way. The split vocabulary does so
 * once at each end, and the loss gathers its statistics. ZeRO 1 adds one of each for a parameter.
 */
static void zero_bubble_sends_no_more_than_1f1b(void **state) {
  const int dp = gt_world_size() / 4;
  const int is_last = gt_rank() >= 2 * dp;
  const int activations = M * (4 * LAYERS / 2 + 1);
  const int parameters = dp > 1 ? BLOCK_PARAMETERS * LAYERS / 2 + 1 + is_last : 0;
  const int norms = LAYERS + is_last;
  const int target_counts = dp > 1 ? M * is_last : 0;
  for (int zero_bubble = 0; zero_bubble < 2; zero_bubble++) {
    const run r = check_losses((gpt_plan){.dp = dp,
                                          .tp = 2,
                                          .pp = 2,
                                          .sp = true,
                                          .zero = GT_SHARD_STATE,
                                          .zero_bubble = zero_bubble},
                               1e-5);
    check_counts(&r, activations + M * is_last + parameters, activations + parameters,
                 norms + target_counts, 0, 2 * M);
  }
}

/* Attention trades tokens for heads in its three inputs and its output, and does so again when it
 * is recomputed. ZeRO 3 keeps what it has gathered. Three boundaries are crossed each way. */
static void interleaved_stages_with_a_split_context_and_recomputation(void **state) {
  const int is_last = gt_rank() >= gt_world_size() / 2;
  const int dp = gt_world_size() / 4;
  const int parameters = BLOCK_PARAMETERS * LAYERS / 2 + 1 + is_last;
  const run r = check_losses((gpt_plan){.dp = dp,
                                        .cp = 2,
                                        .pp = 2,
                                        .virtual_stages = 2,
                                        .zero = GT_SHARD_PARAMETERS,
                                        .keep_gathered = true,
                                        .recompute = true},
                             1e-5);
  check_counts(&r, parameters, M * parameters, M * is_last * dp, M * 3 * 4 * LAYERS / 2, 6 * M);
}

static void tensor_sequence_and_context_parallelism_together(void **state) {
  const int half = gt_world_size() / 4;
  check_losses((gpt_plan){.tp = 2,
                          .sp = true,
                          .cp = 2,
                          .pp = half,
                          .virtual_stages = 2,
                          .zero_bubble = true,
                          .zero = GT_SHARD_GRADIENTS},
               1e-5);
  check_losses((gpt_plan){.dp = half,
                          .tp = 2,
                          .cp = 2,
                          .recompute = true,
                          .keep_products = true,
                          .zero = GT_SHARD_STATE},
               1e-5);
}

static void gradients_in_bf16_travel_by_all_to_all(void **state) {
  const double bf16_rounding = 1e-2;
  const int parameters = BLOCK_PARAMETERS * LAYERS + 3;
  const run r = check_losses(
      (gpt_plan){.dp = gt_world_size(), .zero = GT_SHARD_STATE, .gradient_dtype = GT_BF16},
      bf16_rounding);
  check_counts(&r, parameters, 0, M, parameters, 0);
}

static void the_cache_gives_the_logits_of_the_whole_row(void **state) {
  gpt model = gpt_create(CONFIG, (gpt_plan){test_device, .tp = 2, .pp = 2});
  gt_set_grad_enabled(false);
  for (int i = 0; i < gt_model_parameter_count(model.parameters); i++) { /* so positions matter */
    gt_tensor parameter = gt_model_parameters(model.parameters)[i];
    if (gt_shape_of(parameter).ndim == 2)
      gt_write(parameter, NULL, gt_mul(parameter, gt_scalar(10)));
  }
  gt_tensor ids = gt_randint(0, VOCABULARY, GT_SHAPE(1, 5), GT_I32, gpt_batch_layout(&model, 0));
  gpt_cache cache = gpt_cache_create(&model);
  gpt_next_logits(&model, gt_slice(ids, 1, 0, 3, 1), &cache);
  gt_tensor cached = gpt_next_logits(&model, gt_slice(ids, 1, 3, 5, 1), &cache);
  gt_tensor difference = gt_sub(cached, gpt_next_logits(&model, ids, NULL));
  CHECK(gt_item(gt_sum(gt_abs(difference), GT_ALL_DIMS, false)) < 1e-3);
  gt_set_grad_enabled(true);
  gpt_destroy(&model);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(zero_bubble_sends_no_more_than_1f1b),
      JOB_TEST(interleaved_stages_with_a_split_context_and_recomputation),
      JOB_TEST(tensor_sequence_and_context_parallelism_together),
      JOB_TEST(gradients_in_bf16_travel_by_all_to_all),
      JOB_TEST(the_cache_gives_the_logits_of_the_whole_row),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
