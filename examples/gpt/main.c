/* Trains a GPT-2 or a Llama on the bytes of a text or on a file of tokens, with any parallelism. */
#include "examples/common/allocate.h"
#include "examples/common/progress.h"
#include "examples/gpt/flags.h"
#include "examples/gpt/sample.h"
#include "examples/gpt/text.h"
#include "examples/gpt/trainer.h"
#include "examples/gpt/weights.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

enum { PROGRESS_LINES = 20, VALIDATION_BATCHES = 8, SHORTEST_SAMPLE = 8, LONGEST_SAMPLE = 400 };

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
static void watch_settings(const training *t, progress *p) {
  progress_watch(p, (setting){"--context", (double)t->flags.context});
  progress_watch(p, (setting){"--dropout", t->flags.dropout});
  progress_watch(p, (setting){"--pack", t->flags.pack, "off|on"});
  progress_watch(p, (setting){GPT_HEADS_VARIABLE, (double)t->model.config.heads});
  progress_watch(
      p, (setting){"the number of tokens", (double)gt_token_file_count(t->corpus.file.tokens)});
}

/* Reading a loss waits for the device, so only the steps that are shown do it. Gives false if the
 * training stopped before its end. */
static bool train(training *t) {
  const common_flags *f = &t->flags.common;
  const int64_t interval = (f->steps + PROGRESS_LINES - 1) / PROGRESS_LINES;
  progress p;
  progress_begin(&p, f, t->model.parameters, t->trainer.optimizer);
  watch_settings(t, &p);
  progress_resume(&p);
  double shown_at = seconds();
  for (int64_t first = p.step + 1, shown = p.step; progress_next(&p);) {
    gt_scope scope = gt_scope_begin();
    gt_optimizer_set_lr(t->trainer.optimizer, learning_rate(f, p.step));
    progress_note_loss(&p, trainer_step(&t->trainer, draw_batch(t, t->corpus.training)));

    if (f->json) {
      progress_report(&p);
    } else if (p.step == first || p.step % interval == 0 || p.step == f->steps) {
      double value = progress_read_loss(&p);
      double tokens = (double)(p.step - shown) * (double)(f->batch * t->flags.context);
      say(f, "step %5" PRId64 "/%" PRId64 "  loss %.4f  %9.0f tokens/s", p.step, f->steps, value,
          tokens / (seconds() - shown_at));
      shown = p.step;
      shown_at = seconds();
    }
    gt_scope_end(scope);
  }
  return progress_end(&p);
}

static void validate(const training *t) {
  double loss = 0;
  for (int i = 0; i < VALIDATION_BATCHES; i++) {
    gt_scope scope = gt_scope_begin();
    loss += gt_item(trainer_evaluate(&t->trainer, draw_batch(t, t->corpus.validation))) /
            VALIDATION_BATCHES;
    gt_scope_end(scope);
  }
  if (t->flags.text)
    say(&t->flags.common, "validation loss %.4f (byte frequencies alone give %.4f)", loss,
        text_entropy(t->corpus.validation));
  else
    say(&t->flags.common, "validation loss %.4f", loss);
}

/* A model of bytes can write ones that are not text, or that would command a terminal. */
static void make_printable(char *bytes, size_t count) {
  setlocale(LC_CTYPE, "");
  for (size_t at = 0; at < count;) {
    wchar_t character = 0;
    size_t length = mbrtowc(&character, bytes + at, count - at, &(mbstate_t){0});
    if (length <= count && (character == '\n' || character == '\t' || iswprint((wint_t)character)))
      at += length;
    else
      bytes[at++] = '?';
  }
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
  const int length = sample_length(t);
  int32_t tokens[1 + LONGEST_SAMPLE] = {'\n'};
  char bytes[LONGEST_SAMPLE];
  gt_set_grad_enabled(false);
  trainer_autocast_begin(&t->trainer);
  sample_tokens(&t->model, tokens, 1 + length, true);
  gt_autocast_end();
  for (int i = 0; i < length; i++)
    bytes[i] = (char)tokens[1 + i];
  make_printable(bytes, (size_t)length);
  say(&t->flags.common, "sample:\n%.*s", length, bytes);
}

static void set_up(training *t) {
  flags *f = &t->flags;
  const common_flags *common = &f->common;
  token_file file =
      f->text ? token_file_of_bytes(f->text) : token_file_open(f->tokens, f->token_bits);
  t->corpus = text_open(file, f->context, f->pack);
  if (!f->config.vocabulary)
    f->config.vocabulary = file.usual_vocabulary;
  gt_manual_seed((uint64_t)common->seed);
  t->model = gpt_declare(f->config, f->plan);
  if (common->weights)
    gpt_load_weights(&t->model, common->weights);
  gt_model_initialize(t->model.parameters);
  t->trainer =
      trainer_create(&t->model, (trainer_settings){common->lr, f->dropout, common->autocast,
                                                   common->graph, f->micro_batches});
  t->batches = allocate(f->micro_batches, sizeof *t->batches, "--micro-batches");
  say(common,
      "training on %" PRId64 " %d-bit tokens of %s: %s, dp %d, tp %d%s, pp %d, micro-batches %d, "
      "zero %d, autocast %s",
      t->corpus.training.size, gt_token_file_bits(file.tokens), file.path,
      gt_device_name(common->device), f->plan.dp, f->plan.tp, f->plan.sp ? " with sp" : "",
      f->plan.pp, f->micro_batches, common->zero,
      common->autocast ? gt_dtype_name(common->autocast) : "off");
  if (f->plan.cp > 1 || f->plan.virtual_stages > 1 || f->plan.zero_bubble || f->plan.recompute)
    say(common, "cp %d, virtual stages %d, schedule %s, recompute %s", f->plan.cp,
        f->plan.virtual_stages, f->plan.zero_bubble ? "zero-bubble" : "1f1b",
        f->plan.recompute ? "on" : "off");
}

static void run(training *t) {
  set_up(t);
  if (train(t)) {
    validate(t);
    if (t->flags.text && t->model.config.vocabulary == TEXT_VOCABULARY)
      show_sample(t);
  }
  free(t->batches);
  trainer_destroy(&t->trainer);
  gpt_destroy(&t->model);
  text_close(&t->corpus);
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  training t = {.flags = flags_parse(argc, argv)};
  if (t.flags.common.help)
    gt_report("%s%s", FLAGS_HELP, COMMON_FLAGS_HELP);
  else
    run(&t);
  gt_finalize();
  return 0;
}
