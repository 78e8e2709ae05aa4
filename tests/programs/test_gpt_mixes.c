/* Every mix of parallelism that fills the job gives the GPT's one-rank losses. */
#include "examples/gpt/trainer.h"
#include "tests/engine/job.h"

/* The sizes give uneven shards. A graph's three steps are eager, captured and replayed. */
enum { VOCABULARY = 37, CONTEXT = 7, ROWS = 7, LAYERS = 2, STEPS = 3, MOST_MICRO_BATCHES = 3 };

typedef struct mix {
  gpt_plan plan;
  trainer_settings settings;
} mix;

static void make_batches(const gpt *model, int step, int count, gpt_batch *batches) {
  int32_t tokens[ROWS * CONTEXT + 1];
  int32_t starts[ROWS][3];
  test_seed((uint64_t)step);
  for (int i = 0; i < COUNT_OF(tokens); i++)
    tokens[i] = (int32_t)test_between(0, VOCABULARY / 2);
  for (int row = 0; row < ROWS; row++) {
    starts[row][0] = 0;
    starts[row][1] = (int32_t)test_between(0, CONTEXT);
    starts[row][2] = CONTEXT;
  }
  for (int i = 0; i < count; i++) {
    const int64_t first = i * ROWS / count;
    const int64_t rows = (i + 1) * ROWS / count - first;
    const int32_t *ids = tokens + first * CONTEXT;
    batches[i].ids = gt_from_host(ids, GT_SHAPE(rows, CONTEXT), GT_I32, gpt_batch_layout(model, 0));
    batches[i].targets = gt_from_host(ids + 1, GT_SHAPE(rows, CONTEXT), GT_I32,
                                      gpt_batch_layout(model, model->stages - 1));
    for (int stage = 0; stage < model->stages; stage++)
      batches[i].starts[stage] =
          gt_from_host(starts[first], GT_SHAPE(rows, 3), GT_I32, gpt_batch_layout(model, stage));
  }
}

/* The last loss is an evaluation. */
static void train(mix m, double *losses) {
  m.plan.device = test_device;
  m.settings.lr = 3e-3;
  gt_manual_seed(1);
  gpt model =
      gpt_create((gpt_config){VOCABULARY, CONTEXT, 32, .heads = 2, .layers = LAYERS}, m.plan);
  trainer t = trainer_create(&model, m.settings);
  for (int step = 0; step <= STEPS; step++) {
    gt_scope scope = gt_scope_begin();
    gpt_batch batches[MOST_MICRO_BATCHES] = {{.ids = GT_NONE}};
    make_batches(&model, step, t.settings.micro_batches, batches);
    losses[step] =
        gt_item(step < STEPS ? trainer_step(&t, batches) : trainer_evaluate(&t, batches));
    gt_scope_end(scope);
  }
  trainer_destroy(&t);
  gpt_destroy(&model);
}

static void check_mix(mix m, const double *expected, double tolerance) {
  double losses[STEPS + 1];
  job_case("dp %d, tp %d, pp %d, sp %d, ZeRO %d, %d micro-batches, graph %d", m.plan.dp, m.plan.tp,
           m.plan.pp, m.plan.sp, m.plan.zero, m.settings.micro_batches, m.settings.graph);
  train(m, losses);
  for (int step = 0; step <= STEPS; step++)
    CHECK_NEAR(losses[step], expected[step], tolerance);
}

static void every_mesh_gives_the_one_rank_losses(void **state) {
  const int ranks = gt_world_size();
  double expected[STEPS + 1];
  /* Where ranks crowd a GPU or the cores, each mesh has only the highest level of ZeRO. */
  const bool is_slow = test_device == GT_CUDA || ranks > 4;
  int count = 0;
  train((mix){.settings.micro_batches = 1}, expected);
  CHECK(expected[STEPS] < expected[0] - 0.1);
  for (int pp = 1; pp <= ranks; pp *= 2) {
    for (int tp = 1; tp * pp <= ranks; tp *= 2) {
      const int dp = ranks / tp / pp;
      const int highest = dp > 1 ? GT_SHARD_PARAMETERS : GT_SHARD_NOTHING;
      for (int zero = is_slow ? highest : 0; zero <= highest; zero++, count++) {
        const int micro_batches = is_slow ? 1 + (pp > 1) : 1 + count % MOST_MICRO_BATCHES;
        const bool sp = (count + pp) % 2;
        check_mix((mix){{.dp = dp, .tp = tp, .pp = pp, .sp = sp, .zero = (gt_sharding)zero},
                        {.graph = count % 3 != 1, .micro_batches = micro_batches}},
                  expected, 1e-5);
      }
    }
  }
}

static void dropout_and_half_precision_follow_the_one_rank_losses(void **state) {
  const int half = gt_world_size() / 2;
  double expected[STEPS + 1];
  trainer_settings settings = {.dropout = 0.3, .micro_batches = 2};
  train((mix){.settings = settings}, expected);
  settings.graph = true;
  check_mix((mix){{.dp = half / 2, .tp = 2, .pp = 2, .sp = true}, settings}, expected, 1e-5);
  settings.autocast = GT_F16;
  check_mix((mix){{.dp = half, .pp = 2, .zero = GT_SHARD_GRADIENTS}, settings}, expected, 1e-3);
  settings.autocast = GT_BF16;
  check_mix((mix){{.dp = half, .pp = 2, .zero = GT_SHARD_STATE}, settings}, expected, 1e-2);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(every_mesh_gives_the_one_rank_losses),
      JOB_TEST(dropout_and_half_precision_follow_the_one_rank_losses),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
