/* A training step of GPT-2 124M under bf16 autocast, with the model and step of examples/gpt. */
#include "bench/bench.h"
#include "examples/gpt/trainer.h"

static const gpt_config FULL = {50304, .context = 1024, .width = 768, .heads = 12, .layers = 12};
static const gpt_config SMALL = {320, .context = 16, .width = 64, .heads = 2, .layers = 2};
/* The table is longer than the vocabulary, to make its rows a multiple of 64. */
enum { UNUSED_TOKENS = 47 };

typedef struct training {
  trainer trainer;
  gpt_batch batch;
} training;

static void step(void *context) {
  training *t = context;
  gt_release(trainer_step(&t->trainer, &t->batch));
}

/* The timed step must have learnt, and must give the loss that f32 gives with its weights. */
static void check_training(training *t, double first_loss) {
  bool recording = gt_set_grad_enabled(false);
  gt_tensor reference = gpt_loss(t->trainer.model, &t->batch, 0);
  gt_set_grad_enabled(recording);
  gt_tensor loss = trainer_step(&t->trainer, &t->batch);
  check("the loss of GPT-2", loss, reference, BF16_TOLERANCE);
  if (!(gt_item(loss) < first_loss))
    gt_fail("bench: GPT-2 did not learn: its loss went from %g to %g", first_loss, gt_item(loss));
}

/* Gives the first step's time. A process makes its plans only once, so a later row is given that
 * time as `planning`, and counts it in its own. */
static double row(bool graph, double planning) {
  const gpt_config config = bench.small ? SMALL : FULL;
  const gt_shape shape = GT_SHAPE(bench.small ? 4 : 16, config.context);
  const int64_t tokens = config.vocabulary - UNUSED_TOKENS;
  const double gib = 1 << 30;
  gt_scope scope = gt_scope_begin();
  gt_manual_seed(0);
  gpt model = gpt_create(config, (gpt_plan){bench.device, .dp = gt_world_size()});
  training t = {
      trainer_create(&model, (trainer_settings){.lr = 3e-4, .autocast = GT_BF16, .graph = graph})};
  t.batch.ids = gt_randint(0, tokens, shape, GT_I64, gpt_batch_layout(&model, 0));
  t.batch.targets = gt_randint(0, tokens, shape, GT_I64, gpt_batch_layout(&model, 0));

  double start = synchronized_seconds();
  double first_loss = gt_item(trainer_step(&t.trainer, &t.batch));
  gt_memory_reset_peak(bench.device);
  if (graph)
    step(&t); /* the capture */
  double first = planning + synchronized_seconds() - start;
  double ms = step_ms(step, &t, 10);
  double peak = (double)gt_memory_peak(bench.device) / gib;
  double reserved = (double)gt_memory_reserved(bench.device) / gib;

  check_training(&t, first_loss);
  report("gpt2_124m",
         "'mode': '%s', 'ms': %.5g, 'first_step_s': %.4g, 'tokens_per_s': %.0f, 'peak_gib': %.4g, "
         "'reserved_gib': %.4g",
         graph ? "graph" : "eager", ms, first, (double)(shape.dims[0] * shape.dims[1]) / ms * 1e3,
         peak, reserved);
  trainer_destroy(&t.trainer);
  gpt_destroy(&model);
  gt_scope_end(scope);
  gt_memory_trim(bench.device);
  return first;
}

void bench_gpt2(void) {
  double planning = row(false, 0);
  row(true, planning);
}
