/* Trains a GPT on the bytes of a text file, on any number of ranks. */
#include "examples/gpt/flags.h"
#include "examples/gpt/sample.h"
#include "examples/gpt/text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

enum { PROGRESS_LINES = 20, VALIDATION_BATCHES = 8, LONGEST_SAMPLE = 400 };

/* Prints a line for people. With --json, standard output is kept for the steps. */
GT_PRINTF(2, 3) static void say(const flags *f, const char *format, ...) {
  if (gt_rank() != 0)
    return;
  FILE *out = f->json ? stderr : stdout;
  va_list arguments;
  va_start(arguments, format);
  vfprintf(out, format, arguments);
  va_end(arguments);
  fputc('\n', out);
  fflush(out);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Rises over the first twentieth of the steps, and falls along a cosine to a tenth of the peak. */
static double learning_rate(const flags *f, int64_t step) {
  double done = (double)step / (double)f->steps;
  return f->training.lr * fmin(20 * done, 1) * (0.55 + 0.45 * cos(M_PI * done));
}

static double read_loss(gt_tensor loss, int64_t step) {
  double value = gt_item(loss);
  if (!isfinite(value))
    gt_fail("training diverged: the loss at step %" PRId64 " is %g. Lower --lr", step, value);
  return value;
}

/* Reading a loss waits for the device, so only the steps that are shown do it. */
static void train(const flags *f, const text *corpus, trainer *t) {
  const int64_t interval = (f->steps + PROGRESS_LINES - 1) / PROGRESS_LINES;
  double shown_at = seconds();
  for (int64_t step = 1, shown = 0; step <= f->steps; step++) {
    gt_scope scope = gt_scope_begin();
    gpt_batch batch = text_batch(corpus, corpus->training, f->batch, gpt_batch_layout(t->model));
    gt_optimizer_set_lr(t->optimizer, learning_rate(f, step));
    gt_tensor loss = trainer_step(t, batch);

    if (f->json) {
      gt_report("{\"step\": %" PRId64 ", \"loss\": %.17g}", step, read_loss(loss, step));
    } else if (step == 1 || step % interval == 0 || step == f->steps) {
      double value = read_loss(loss, step);
      double tokens = (double)(step - shown) * (double)(f->batch * f->config.context);
      say(f, "step %5" PRId64 "/%" PRId64 "  loss %.4f  %9.0f tokens/s", step, f->steps, value,
          tokens / (seconds() - shown_at));
      shown = step;
      shown_at = seconds();
    }
    gt_scope_end(scope);
  }
}

static void validate(const flags *f, const text *corpus, const gpt *model) {
  double total = 0;
  for (int i = 0; i < VALIDATION_BATCHES; i++) {
    gt_scope scope = gt_scope_begin();
    gpt_batch batch = text_batch(corpus, corpus->validation, f->batch, gpt_batch_layout(model));
    total += gt_item(gpt_loss(model, batch, 0));
    gt_scope_end(scope);
  }
  say(f, "validation loss %.4f (byte frequencies alone give %.4f)", total / VALIDATION_BATCHES,
      text_entropy(corpus->validation));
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

/* The sample fills the context a few times over. */
static void show_sample(const flags *f, const gpt *model) {
  const int length = (int)fmin(5 * (double)f->config.context, LONGEST_SAMPLE);
  int32_t tokens[1 + LONGEST_SAMPLE] = {'\n'};
  char bytes[LONGEST_SAMPLE];
  sample_tokens(model, tokens, 1 + length, true);
  for (int i = 0; i < length; i++)
    bytes[i] = (char)tokens[1 + i];
  make_printable(bytes, (size_t)length);
  say(f, "sample:\n%.*s", length, bytes);
}

static void run(const flags *f) {
  text corpus = text_open(f->text, f->config.context, f->pack);
  gt_manual_seed((uint64_t)f->seed);
  gpt model = gpt_create(f->config, gt_placement_create(f->device, GT_SHAPE(f->dp, f->tp), NULL));
  trainer t = trainer_create(&model, f->training);
  say(f, "training on %" PRId64 " bytes of %s: %s, dp %" PRId64 ", tp %" PRId64 ", autocast %s",
      corpus.training.size, f->text, gt_device_name(f->device), f->dp, f->tp,
      f->training.autocast ? gt_dtype_name(f->training.autocast) : "off");
  train(f, &corpus, &t);

  gt_set_grad_enabled(false);
  trainer_autocast_begin(&t);
  validate(f, &corpus, &model);
  show_sample(f, &model);
  gt_autocast_end();

  trainer_destroy(&t);
  gpt_destroy(&model);
  text_close(&corpus);
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  flags f = flags_parse(argc, argv);
  if (f.help)
    gt_report("%s", FLAGS_HELP);
  else
    run(&f);
  gt_finalize();
  return 0;
}
