/* What a step of the GPT sends and holds on 4 ranks is what hand-written code would. */
#include "examples/gpt/trainer.h"
#include "tests/engine/job.h"

enum { VOCABULARY = 64, CONTEXT = 8, WIDTH = 32, LAYERS = 4, ROWS = 4, MOST_MICRO_BATCHES = 3 };
enum { KINDS = GT_EXCHANGE + 1, PARAMETERS = 4 + 12 * LAYERS };
enum {
  TABLE = VOCABULARY * WIDTH,
  BLOCK_WEIGHTS = 12 * WIDTH * WIDTH + 2 * WIDTH,
  ELEMENTS = TABLE + CONTEXT * WIDTH + LAYERS * (BLOCK_WEIGHTS + 11 * WIDTH) + 2 * WIDTH,
  ACTIVATION = ROWS * CONTEXT * WIDTH, /* of a micro-batch */
};
static const gpt_config CONFIG = {VOCABULARY, CONTEXT, WIDTH, .heads = 4, .layers = LAYERS};
static const int64_t F32 = sizeof(float);

typedef struct traffic {
  int64_t count[KINDS], bytes[KINDS];
} traffic;

static traffic take_traffic(void) {
  traffic t;
  for (gt_collective kind = 0; kind <= GT_EXCHANGE; kind++) {
    t.count[kind] = gt_collective_count(kind);
    t.bytes[kind] = gt_collective_bytes(kind);
  }
  gt_collective_reset();
  CHECK_EQUAL(t.count[GT_ALL_TO_ALL], 0);
  return t;
}

static gpt_batch random_batch(const gpt *model) {
  gt_shape shape = GT_SHAPE(ROWS, model->config.context);
  return (gpt_batch){
      gt_randint(0, VOCABULARY, shape, GT_I32, gpt_batch_layout(model, 0)),
      gt_randint(0, VOCABULARY, shape, GT_I32, gpt_batch_layout(model, model->stages - 1))};
}

/* Of the second step, when prefetching has begun. It includes one f64 for the gradients' norm. */
static traffic step_traffic(gpt_plan plan, int micro_batches, gt_dtype autocast) {
  plan.device = test_device;
  gpt model = gpt_create(CONFIG, plan);
  trainer t = trainer_create(
      &model, (trainer_settings){.autocast = autocast, .micro_batches = micro_batches});
  gpt_batch batches[MOST_MICRO_BATCHES];
  for (int i = 0; i < micro_batches; i++)
    batches[i] = random_batch(&model);
  trainer_step(&t, batches);
  gt_collective_reset();
  trainer_step(&t, batches);
  trainer_destroy(&t);
  gpt_destroy(&model);
  return take_traffic();
}

/* Each micro-batch also sums its number of targets. */
static void data_parallel_reduces_each_gradient_once_a_step(void **state) {
  for (int m = 1; m <= MOST_MICRO_BATCHES; m += 2) {
    traffic t = step_traffic((gpt_plan){.dp = 4}, m, GT_BF16);
    CHECK_EQUAL(t.count[GT_ALL_REDUCE], PARAMETERS + m + 1);
    CHECK_EQUAL(t.bytes[GT_ALL_REDUCE], (ELEMENTS + m + 2) * F32);
    CHECK_EQUAL(t.count[GT_ALL_GATHER] + t.count[GT_REDUCE_SCATTER] + t.count[GT_EXCHANGE], 0);
  }
}

static void sequence_parallel_gathers_and_scatters_twice_in_a_block_each_way(void **state) {
  gpt model = gpt_create(CONFIG, (gpt_plan){test_device, .tp = 4, .sp = true});
  gpt_batch batch = random_batch(&model);
  const int64_t branches = 2 * (int64_t)LAYERS;
  const int64_t bytes = branches * ACTIVATION * (int64_t)gt_dtype_size(GT_BF16);
  gt_autocast_begin(test_device, GT_BF16);
  gt_tensor loss = gpt_loss(&model, &batch, 0.1);
  gt_autocast_end();
  for (int backward = 0; backward < 2; backward++) {
    traffic t = take_traffic();
    CHECK_EQUAL(t.count[GT_REDUCE_SCATTER], branches);
    CHECK_EQUAL(t.bytes[GT_REDUCE_SCATTER], bytes);
    /* The embeddings are not split, so their gradient is gathered too. */
    CHECK_EQUAL(t.count[GT_ALL_GATHER], branches + backward);
    CHECK_EQUAL(4 * t.bytes[GT_ALL_GATHER], bytes + backward * F32 * ACTIVATION);
    /* The gradients of the norms and of the output layer. */
    CHECK_EQUAL(t.bytes[GT_ALL_REDUCE], (backward ? (branches + 1) * 2 * WIDTH + TABLE : 0) * F32);
    CHECK_EQUAL(t.count[GT_EXCHANGE], 0);
    if (!backward)
      gt_backward(loss);
  }
  gpt_destroy(&model);
}

/* ZeRO 1 scatters each gradient once a step, and ZeRO 2 once for each micro-batch. */
static void zero_1_and_2_gather_each_parameter_once_a_step(void **state) {
  const int m = 2;
  for (gt_sharding zero = GT_SHARD_STATE; zero <= GT_SHARD_GRADIENTS; zero++) {
    traffic t = step_traffic((gpt_plan){.dp = 4, .zero = zero}, m, GT_DTYPE_DEFAULT);
    CHECK_EQUAL(4 * t.bytes[GT_ALL_GATHER], ELEMENTS * F32);
    CHECK_EQUAL(t.bytes[GT_REDUCE_SCATTER], F32 * (zero == GT_SHARD_STATE ? 1 : m) * ELEMENTS);
    CHECK_EQUAL(t.bytes[GT_ALL_REDUCE], (m + 2) * F32);
  }
}

static void zero_3_gathers_for_each_use_and_moves_no_activation(void **state) {
  /* The table is used twice. Backward needs only the weights of the linear layers and norms. */
  const int64_t gathers = PARAMETERS + 1 + 6 * LAYERS + 1;
  const int64_t gathered = ELEMENTS + TABLE + LAYERS * BLOCK_WEIGHTS + WIDTH;
  const int m = 2;
  for (int autocast = 0; autocast < 2; autocast++) {
    traffic t = step_traffic((gpt_plan){.dp = 4, .zero = GT_SHARD_PARAMETERS}, m,
                             autocast ? GT_BF16 : GT_DTYPE_DEFAULT);
    CHECK_EQUAL(t.count[GT_ALL_GATHER], m * gathers);
    int64_t whole_bytes = 4 * t.bytes[GT_ALL_GATHER] / m;
    CHECK(autocast ? whole_bytes < gathered * F32 * 6 / 10 : whole_bytes == gathered * F32);
    CHECK_EQUAL(t.count[GT_REDUCE_SCATTER], m * PARAMETERS);
    CHECK_EQUAL(t.bytes[GT_REDUCE_SCATTER], F32 * m * ELEMENTS);
    CHECK_EQUAL(t.bytes[GT_ALL_REDUCE], (m + 2) * F32);
    CHECK_EQUAL(t.count[GT_EXCHANGE], 0);
  }
  traffic t = step_traffic((gpt_plan){.dp = 2, .tp = 2, .zero = GT_SHARD_PARAMETERS}, 1, GT_BF16);
  CHECK_EQUAL(t.count[GT_ALL_GATHER], gathers);
  CHECK_EQUAL(t.count[GT_REDUCE_SCATTER], PARAMETERS);
  CHECK_EQUAL(t.count[GT_ALL_REDUCE], 4 * LAYERS + 2);
  CHECK_EQUAL(t.count[GT_EXCHANGE], 0);
}

static void a_pipeline_sends_one_activation_over_each_boundary_each_way(void **state) {
  const int m = MOST_MICRO_BATCHES;
  const bool is_end = gt_rank() == 0 || gt_rank() == 3;
  traffic t = step_traffic((gpt_plan){.pp = 4}, m, GT_DTYPE_DEFAULT);
  CHECK_EQUAL(t.bytes[GT_EXCHANGE], (is_end ? m * ACTIVATION + TABLE : 2 * m * ACTIVATION) * F32);
  CHECK_EQUAL(t.bytes[GT_ALL_REDUCE], sizeof(double));
  /* A stage boundary costs tensor parallelism nothing more, and --sp halves what crosses it. */
  t = step_traffic((gpt_plan){.tp = 2, .pp = 2, .sp = true}, 1, GT_BF16);
  CHECK_EQUAL(2 * t.bytes[GT_EXCHANGE], (ACTIVATION + 2 * TABLE) * F32);
  CHECK_EQUAL(t.bytes[GT_REDUCE_SCATTER], 2 * LAYERS * gt_dtype_size(GT_BF16) * ACTIVATION);
  CHECK_EQUAL(t.count[GT_ALL_GATHER], 2 * LAYERS + (gt_rank() < 2));
}

/* In f32 copies of the whole model: the peak while it is made, and while it trains on two
 * micro-batches, between which ZeRO 1 keeps the gradients whole. */
static void check_memory(gpt_plan plan, double made, double training) {
  const gpt_config config = {VOCABULARY, .context = 1, .width = 128, .heads = 4, .layers = 12};
  const double whole = 12.0 * 128 * 128 * 12 * (double)F32;
  const double start = (double)gt_memory_in_use(test_device);
  gt_scope scope = gt_scope_begin();
  job_case("dp %d, pp %d, ZeRO %d", plan.dp, plan.pp, plan.zero);
  plan.device = test_device;
  gt_memory_reset_peak(test_device);
  gpt model = gpt_create(config, plan);
  CHECK_NEAR(((double)gt_memory_peak(test_device) - start) / whole, made + 0.02, 0.02);
  trainer t = trainer_create(&model, (trainer_settings){.lr = 1e-3, .micro_batches = 2});
  gpt_batch batches[] = {random_batch(&model), random_batch(&model)};
  for (int step = 0; step < 2; step++)
    trainer_step(&t, batches);
  double peak = ((double)gt_memory_peak(test_device) - start) / whole;
  /* A few layers are whole at any time. */
  CHECK_NEAR(peak, training + 0.15, 0.15);
  trainer_destroy(&t);
  gpt_destroy(&model);
  gt_scope_end(scope);
}

/* A parameter has a value, a gradient and two moments. The GPU's libraries add workspaces. */
static void memory_falls_with_the_ranks_that_share_it(void **state) {
  if (test_device == GT_CUDA)
    skip();
  check_memory((gpt_plan){.dp = 4}, 1, 4);
  check_memory((gpt_plan){.dp = 4, .zero = GT_SHARD_STATE}, 1, 2 + 2.0 / 4);
  check_memory((gpt_plan){.dp = 4, .zero = GT_SHARD_GRADIENTS}, 1, 1 + 3.0 / 4);
  check_memory((gpt_plan){.dp = 4, .zero = GT_SHARD_PARAMETERS}, 1.0 / 4, 4.0 / 4);
  check_memory((gpt_plan){.dp = 2, .pp = 2, .zero = GT_SHARD_PARAMETERS}, 1.0 / 4, 4.0 / 4);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(data_parallel_reduces_each_gradient_once_a_step),
      JOB_TEST(sequence_parallel_gathers_and_scatters_twice_in_a_block_each_way),
      JOB_TEST(zero_1_and_2_gather_each_parameter_once_a_step),
      JOB_TEST(zero_3_gathers_for_each_use_and_moves_no_activation),
      JOB_TEST(a_pipeline_sends_one_activation_over_each_boundary_each_way),
      JOB_TEST(memory_falls_with_the_ranks_that_share_it),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
