#include "examples/common/flags.h"

#include "examples/common/job.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char COMMON_FLAGS_HELP[] =
    "  --warmup N               steps over which the learning rate rises (a twentieth of them)\n"
    "  --zero 0|1|2|3           shards the optimiser's state, the gradients too, or the\n"
    "                           parameters too, over the data-parallel ranks (0)\n"
    "  --device cpu|cuda        (cuda if every rank has a GPU)\n"
    "  --autocast off|bf16|f16  mixed precision; f16 scales the loss (bf16)\n"
    "  --seed N                 for the weights, the batches and all else that is random (0)\n"
    "  --deterministic          the same bits on every run with one seed and layout; slower\n"
    "  --graph                  captures the step as a CUDA graph and replays it\n"
    "  --checkpoint DIR         saves there at the end, or saves and exits on Ctrl-C, SIGUSR1\n"
    "                           or SIGTERM\n"
    "  --save-every N           also saves after every N steps\n"
    "  --keep N                 keeps the last N saves, where each would replace the one before\n"
    "  --stop-after N           saves and exits after step N\n"
    "  --resume                 goes on from the checkpoint, if there is one, on any ranks\n"
    "  --validate-every N       also validates after every N steps\n"
    "  --report-every SECONDS   between lines of progress; 0 for every step (2, rising to 60)\n"
    "  --json                   prints a line of JSON for each step, and the rest to stderr\n"
    "  --show-plan              first prints each parameter's layout and its bytes on a rank\n"
    "  --version, --help";

common_flags common_flags_defaults(void) {
  return (common_flags){.warmup = -1,
                        .device = gt_default_device(),
                        .precision = BF16,
                        .autocast = GT_BF16,
                        .report_every = -1};
}

static void read_autocast(const parsed_flag *given, common_flags *f) {
  f->precision = (precision)read_choice(given, AUTOCAST_CHOICES);
  f->autocast = f->precision == F16 ? GT_F16 : f->precision ? GT_BF16 : GT_DTYPE_DEFAULT;
}

const char *precision_name(const common_flags *f) {
  return (const char *[]){"off", "bf16", "f16", "fp8", "fp8-block"}[f->precision];
}

static double read_lr(const parsed_flag *given) {
  double lr = read_real(given);
  if (!(lr > 0 && isfinite(lr)))
    gt_fail("--lr must be a positive number, such as 3e-4");
  return lr;
}

bool common_flags_read(const parsed_flag *given, common_flags *f) {
  switch (given->code) {
  case FLAG_STEPS:
    f->steps = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_WARMUP:
    f->warmup = read_whole(given, 0, INT32_MAX);
    break;
  case FLAG_BATCH:
    f->batch = read_whole(given, 1, 1 << 24);
    break;
  case FLAG_SEED:
    f->seed = read_whole(given, 0, INT64_MAX);
    break;
  case FLAG_LR:
    f->lr = read_lr(given);
    break;
  case FLAG_DEVICE:
    f->device = read_choice(given, "cpu|cuda") ? GT_CUDA : GT_CPU;
    break;
  case FLAG_AUTOCAST:
    read_autocast(given, f);
    break;
  case FLAG_ZERO:
    f->zero = (gt_sharding)read_choice(given, "0|1|2|3");
    break;
  case FLAG_WEIGHTS:
    f->weights = read_value(given);
    break;
  case FLAG_CHECKPOINT:
    f->checkpoint = read_value(given);
    break;
  case FLAG_SAVE_EVERY:
    f->save_every = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_KEEP:
    f->keep = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_STOP_AFTER:
    f->stop_after = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_RESUME:
    f->resume = true;
    break;
  case FLAG_GRAPH:
    f->graph = true;
    break;
  case FLAG_DETERMINISTIC:
    gt_set_deterministic(true);
    break;
  case FLAG_JSON:
    f->json = true;
    break;
  case FLAG_REPORT_EVERY:
    f->report_every = read_real(given);
    if (!(f->report_every >= 0))
      gt_fail("--report-every must be a number of seconds, and at least 0");
    break;
  case FLAG_VALIDATE_EVERY:
    f->validate_every = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_SHOW_PLAN:
    f->show_plan = true;
    break;
  case FLAG_VERSION:
    f->help = f->version = true;
    break;
  case FLAG_HELP:
  case SHORT_HELP:
    f->help = true;
    break;
  default:
    return false;
  }
  return true;
}

static void require_checkpoint(const common_flags *f, bool given, const char *flag) {
  if (given && !f->checkpoint)
    gt_fail("%s needs --checkpoint DIR, to name the checkpoint's folder", flag);
}

void common_flags_check(const common_flags *f) {
  if (f->device == GT_CUDA && gt_default_device() != GT_CUDA && !is_dry_run())
    gt_fail("--device cuda needs a GPU for every rank, and a build with CUDA. Use --device cpu");
  require_checkpoint(f, f->save_every, "--save-every");
  require_checkpoint(f, f->keep, "--keep");
  require_checkpoint(f, f->stop_after, "--stop-after");
  require_checkpoint(f, f->resume, "--resume");
  if (f->show_plan && f->json)
    gt_fail("--show-plan and --json both need standard output. Leave one out");
}

void print_help(const common_flags *f, const char *program, const char *own_help) {
  if (f->version)
    gt_report("%s (Gestalt) %s", program, gt_version());
  else
    gt_report("%s%s", own_help, COMMON_FLAGS_HELP);
}

int64_t warmup_steps(const common_flags *f) {
  return f->warmup < 0 ? (f->steps + 19) / 20 : f->warmup;
}

double learning_rate(const common_flags *f, int64_t step) {
  return f->lr * gt_warmup_cosine(step - 1, warmup_steps(f), f->steps, 0.1);
}

void say(const common_flags *f, const char *format, ...) {
  if (gt_rank() != 0 && !is_set("GESTALT_REHEARSE"))
    return;
  FILE *out = f->json ? stderr : stdout;
  va_list arguments;
  va_start(arguments, format);
  vfprintf(out, format, arguments);
  va_end(arguments);
  fputc('\n', out);
  fflush(out);
}
