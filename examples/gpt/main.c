/* Trains a GPT-2 or a Llama on the bytes of a text or on a file of tokens, with any parallelism. */
#include "examples/common/allocate.h"
#include "examples/common/job.h"
#include "examples/common/progress.h"
#include "examples/gpt/config_file.h"
#include "examples/gpt/export.h"
#include "examples/gpt/flags.h"
#include "examples/gpt/sample.h"
#include "examples/gpt/text.h"
#include "examples/gpt/trainer.h"
#include "examples/gpt/weights.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { SHORTEST_SAMPLE = 8, LONGEST_SAMPLE = 400 };

typedef struct training {
  flags flags;
  text corpus;
  gpt model;
  trainer trainer;
  gpt_batch *batches; /* room for a step's micro-batches */
} training;

/* The batches are random draws, so a checkpoint's random state is also its place in the data. */
static const gpt_batch *draw_batch(const training *t, passage part) {
  text_batch(&t->corpus, part, &t->model, t->flags.common.batch, t->flags.micro_batches,
             t->batches);
  return t->batches;
}

/* The model's other sizes are those of its weights, which a checkpoint checks by itself. */
static void watch_settings(training *t, progress *p) {
  gpt_config *config = &t->model.config;
  progress_watch(p, (setting){"--context", (double)t->flags.context});
  progress_watch(p, (setting){"--dropout", t->flags.dropout});
  progress_watch(p, (setting){"--pack", t->flags.pack, "off|on"});
  progress_watch(p, (setting){GPT_HEADS_VARIABLE, (double)config->heads});
  progress_watch(p, (setting){"the number of tokens",
                              (double)(t->corpus.training.size + t->corpus.validation.size)});
  if (config->experts) {
    progress_watch(p, (setting){"--chosen", (double)config->chosen});
    progress_watch(p, (setting){"--balance", config->balance});
  }
  for (const llama_setting *each = LLAMA_SETTINGS; config->is_llama && each->key; each++)
    progress_watch(p, (setting){each->key, *llama_setting_in(config, each)});
}

static void validate(const training *t) {
  const int count = t->flags.validation_batches;
  double loss = 0;
  for (int i = 0; i < count; i++) {
    gt_scope scope = gt_scope_begin();
    loss += gt_item(trainer_evaluate(&t->trainer, draw_batch(t, t->corpus.validation))) / count;
    gt_scope_end(scope);
  }
  if (!count || !results_are_real())
    return;
  if (t->flags.text)
    say(&t->flags.common, "validation loss %.4f (byte frequencies alone give %.4f)", loss,
        text_entropy(t->corpus.validation));
  else
    say(&t->flags.common, "validation loss %.4f", loss);
}

/* The training goes on with the batches that it would have had. */
static void validate_between_steps(const training *t) {
  const gt_rng_state state = gt_get_rng_state();
  validate(t);
  gt_set_rng_state(state);
}

static void show_progress(const training *t, progress *p) {
  char results[32];
  const double rows = (double)(p->step - p->report.latest.step) * (double)p->flags->batch;
  snprintf(results, sizeof results, "loss %.4f", progress_read_loss(p));
  report_line(&p->report, results, rows * (double)t->flags.context, "tokens");
}

/* Reading a loss waits for the device, so only the steps that are shown do it. Gives false if the
 * training stopped before its end. */
static bool take_steps(training *t) {
  const common_flags *f = &t->flags.common;
  progress p;
  progress_begin(&p, f, t->model.parameters, t->trainer.optimizer);
  watch_settings(t, &p);
  progress_resume(&p);
  while (progress_next(&p)) {
    gt_scope scope = gt_scope_begin();
    gt_optimizer_set_lr(t->trainer.optimizer, learning_rate(f, p.step));
    progress_note_loss(&p, trainer_step(&t->trainer, draw_batch(t, t->corpus.training)));
    gt_scope_end(scope);

    if (f->json)
      report_json(&p.report, progress_read_loss(&p));
    else if (report_is_due(&p.report) || progress_validates(&p))
      show_progress(t, &p);
    if (progress_validates(&p)) {
      validate_between_steps(t);
      report_skip_time(&p.report);
    }
  }
  return progress_end(&p);
}

/* It fills the context a few times over. Each token reads all the weights, so a huge model's is
 * short. */
static int sample_length(const training *t) {
  const double weights_to_read = 1e11;
  const gpt_config *config = &t->model.config;
  const double weights = 12.0 * (double)(config->layers * config->width * config->width);
  const double affordable = fmax(weights_to_read / weights, SHORTEST_SAMPLE);
  return (int)fmin(fmin(5 * (double)t->flags.context, LONGEST_SAMPLE), affordable);
}

static void show_sample(const training *t) {
  const flags *f = &t->flags;
  gt_set_grad_enabled(false);
  begin_autocast(&t->model, f->common.autocast);
  char *sample =
      sample_text(&t->model, f->prompt ? f->prompt : "",
                  f->sample_length ? f->sample_length : sample_length(t), f->temperature);
  gt_autocast_end();
  if (results_are_real())
    say(&f->common, "%s%s", f->file_count ? "sample:\n" : "", sample);
  free(sample);
}

static void open_corpus(training *t) {
  flags *f = &t->flags;
  token_file *files = allocate(f->file_count, sizeof *files, "the number of files");
  int64_t usual_vocabulary = 0;
  for (int i = 0; i < f->file_count; i++) {
    files[i] =
        f->text ? token_file_of_bytes(f->files[i]) : token_file_open(f->files[i], f->token_bits);
    if (files[i].usual_vocabulary > usual_vocabulary)
      usual_vocabulary = files[i].usual_vocabulary;
  }
  t->corpus = text_open(files, f->file_count, f->context, f->pack);
  if (!f->config.vocabulary)
    f->config.vocabulary = usual_vocabulary;
  free(files);
}

static void make_model(training *t) {
  const common_flags *common = &t->flags.common;
  gt_manual_seed((uint64_t)common->seed);
  t->model = gpt_declare(t->flags.config, t->flags.plan);
  if (common->show_plan)
    gt_show_plan(t->model.parameters);
  if (common->weights)
    gpt_load_weights(&t->model, common->weights);
  gt_model_initialize(t->model.parameters);
}

static void announce(const training *t) {
  const flags *f = &t->flags;
  const common_flags *common = &f->common;
  char others[32] = "";
  if (f->file_count > 1)
    snprintf(others, sizeof others, " and %d more", f->file_count - 1);
  say(common,
      "training on %" PRId64 " %d-bit tokens of %s%s: %s, dp %d, tp %d%s, pp %d, micro-batches %d, "
      "zero %d, autocast %s",
      t->corpus.training.size, gt_token_file_bits(t->corpus.training.excerpts->file.tokens),
      f->files[0], others, gt_device_name(common->device), f->plan.dp, f->plan.tp,
      f->plan.sp ? " with sp" : "", f->plan.pp, f->micro_batches, common->zero,
      precision_name(common));
  if (f->plan.cp > 1 || f->plan.virtual_stages > 1 || f->plan.zero_bubble || f->plan.recompute)
    say(common, "cp %d, virtual stages %d, schedule %s, recompute %s", f->plan.cp,
        f->plan.virtual_stages, f->plan.zero_bubble ? "zero-bubble" : "1f1b",
        f->plan.recompute ? "on" : "off");
  if (f->config.experts)
    say(common, "%d of %d experts for each token, ep %d, balancing loss times %g",
        (int)f->config.chosen, (int)f->config.experts, f->plan.ep, f->config.balance);
}

/* Gives false if the training stopped before its end. */
static bool train(training *t) {
  const flags *f = &t->flags;
  t->trainer = trainer_create(
      &t->model,
      (trainer_settings){f->common.lr, f->dropout, f->common.autocast, f->common.graph,
                         f->micro_batches, f->common.precision >= FP8,
                         f->common.precision == FP8_BLOCK ? GT_FP8_PER_BLOCK : GT_FP8_PER_TENSOR});
  t->batches = allocate(f->micro_batches, sizeof *t->batches, "--micro-batches");
  announce(t);
  const bool finished = take_steps(t);
  if (finished)
    validate(t);
  free(t->batches);
  trainer_destroy(&t->trainer);
  return finished;
}

static void run(training *t) {
  const flags *f = &t->flags;
  if (f->file_count)
    open_corpus(t);
  make_model(t);
  const bool finished = !f->file_count || train(t);
  if (finished && f->export)
    gpt_export(&t->model, f->export, f->common.weights);
  if (finished && f->export && results_are_real())
    say(&f->common, "exported to %s", f->export);
  if (finished && f->config.vocabulary == TEXT_VOCABULARY &&
      (f->text || f->prompt || f->sample_length))
    show_sample(t);
  gpt_destroy(&t->model);
  text_close(&t->corpus);
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  training t = {.flags = flags_parse(argc, argv)};
  if (t.flags.common.help)
    print_help(&t.flags.common, "gpt", FLAGS_HELP);
  else
    run(&t);
  flags_free(&t.flags);
  gt_finalize();
  return 0;
}
