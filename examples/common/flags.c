#include "examples/common/flags.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const char COMMON_FLAGS_HELP[] =
    "  --warmup N               steps over which the learning rate rises (a twentieth of them)\n"
    "  --zero 0|1|2|3           shards the optimiser's state, the gradients too, or the\n"
    "                           parameters too, over the data-parallel ranks (0)\n"
    "  --device cpu|cuda        (cuda if every rank has a GPU)\n"
    "  --autocast off|bf16|f16  mixed precision; f16 scales the loss (bf16)\n"
    "  --seed N                 for the weights, the batches and all else that is random (0)\n"
    "  --deterministic          the same bits on every run with one seed and layout; slower\n"
    "  --graph                  captures the step as a CUDA graph and replays it\n"
    "  --checkpoint DIR         saves there at the end, or saves and exits on SIGUSR1 or SIGTERM\n"
    "  --save-every N           also saves after every N steps\n"
    "  --stop-after N           saves and exits after step N\n"
    "  --resume                 goes on from the checkpoint, if there is one, on any ranks\n"
    "  --json                   prints {\"step\", \"loss\"} for each step, and the rest to stderr\n"
    "  --help";

common_flags common_flags_defaults(void) {
  return (common_flags){.warmup = -1, .device = gt_default_device(), .autocast = GT_BF16};
}

static gt_dtype read_autocast(parser *p) {
  int choice = read_choice(p, AUTOCAST_CHOICES);
  if (choice == 0)
    return GT_DTYPE_DEFAULT;
  return choice == 1 ? GT_BF16 : GT_F16;
}

static double read_lr(parser *p) {
  double lr = read_real(p);
  if (!(lr > 0 && isfinite(lr)))
    gt_fail("--lr must be a positive number, such as 3e-4");
  return lr;
}

bool common_flags_read(parser *p, common_flags *f) {
  if (is_flag(p, "--steps"))
    f->steps = read_whole(p, 1, INT32_MAX);
  else if (is_flag(p, "--warmup"))
    f->warmup = read_whole(p, 0, INT32_MAX);
  else if (is_flag(p, "--batch"))
    f->batch = read_whole(p, 1, 1 << 24);
  else if (is_flag(p, "--seed"))
    f->seed = read_whole(p, 0, INT64_MAX);
  else if (is_flag(p, "--lr"))
    f->lr = read_lr(p);
  else if (is_flag(p, "--device"))
    f->device = read_choice(p, "cpu|cuda") ? GT_CUDA : GT_CPU;
  else if (is_flag(p, "--autocast"))
    f->autocast = read_autocast(p);
  else if (is_flag(p, "--zero"))
    f->zero = (gt_sharding)read_choice(p, "0|1|2|3");
  else if (is_flag(p, "--weights"))
    f->weights = read_value(p);
  else if (is_flag(p, "--checkpoint"))
    f->checkpoint = read_value(p);
  else if (is_flag(p, "--save-every"))
    f->save_every = read_whole(p, 1, INT32_MAX);
  else if (is_flag(p, "--stop-after"))
    f->stop_after = read_whole(p, 1, INT32_MAX);
  else if (is_switch(p, "--resume"))
    f->resume = true;
  else if (is_switch(p, "--graph"))
    f->graph = true;
  else if (is_switch(p, "--deterministic"))
    gt_set_deterministic(true);
  else if (is_switch(p, "--json"))
    f->json = true;
  else if (is_switch(p, "--help") || is_switch(p, "-h"))
    f->help = true;
  else
    return false;
  return true;
}

static void require_checkpoint(const common_flags *f, bool given, const char *flag) {
  if (given && !f->checkpoint)
    gt_fail("%s needs --checkpoint DIR, to name the checkpoint's folder", flag);
}

void common_flags_check(const common_flags *f) {
  if (f->device == GT_CUDA && gt_default_device() != GT_CUDA && !getenv("GESTALT_DRY_RUN"))
    gt_fail("--device cuda needs a GPU for every rank, and a build with CUDA. Use --device cpu");
  require_checkpoint(f, f->save_every, "--save-every");
  require_checkpoint(f, f->stop_after, "--stop-after");
  require_checkpoint(f, f->resume, "--resume");
}

int64_t warmup_steps(const common_flags *f) {
  return f->warmup < 0 ? (f->steps + 19) / 20 : f->warmup;
}

double learning_rate(const common_flags *f, int64_t step) {
  return f->lr * gt_warmup_cosine(step - 1, warmup_steps(f), f->steps, 0.1);
}

void say(const common_flags *f, const char *format, ...) {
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
