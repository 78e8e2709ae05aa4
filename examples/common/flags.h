/* The flags that every training program has. */
#ifndef EXAMPLES_COMMON_FLAGS_H
#define EXAMPLES_COMMON_FLAGS_H

#include "examples/common/options.h"

#define AUTOCAST_CHOICES "off|bf16|f16|fp8|fp8-block"
typedef enum precision { NO_AUTOCAST, BF16, F16, FP8, FP8_BLOCK } precision;

enum {
  FLAG_STEPS = FIRST_FLAG,
  FLAG_WARMUP,
  FLAG_BATCH,
  FLAG_SEED,
  FLAG_LR,
  FLAG_DEVICE,
  FLAG_AUTOCAST,
  FLAG_ZERO,
  FLAG_WEIGHTS,
  FLAG_CHECKPOINT,
  FLAG_SAVE_EVERY,
  FLAG_KEEP,
  FLAG_STOP_AFTER,
  FLAG_RESUME,
  FLAG_GRAPH,
  FLAG_DETERMINISTIC,
  FLAG_JSON,
  FLAG_REPORT_EVERY,
  FLAG_VALIDATE_EVERY,
  FLAG_SHOW_PLAN,
  FLAG_VERSION,
  FLAG_HELP,
  FIRST_OWN_FLAG,
};

/* Rows for a program's table of options. */
// clang-format off
#define COMMON_OPTIONS \
  {"steps", required_argument, NULL, FLAG_STEPS}, \
  {"warmup", required_argument, NULL, FLAG_WARMUP}, \
  {"batch", required_argument, NULL, FLAG_BATCH}, \
  {"seed", required_argument, NULL, FLAG_SEED}, \
  {"lr", required_argument, NULL, FLAG_LR}, \
  {"device", required_argument, NULL, FLAG_DEVICE}, \
  {"autocast", required_argument, NULL, FLAG_AUTOCAST}, \
  {"zero", required_argument, NULL, FLAG_ZERO}, \
  {"weights", required_argument, NULL, FLAG_WEIGHTS}, \
  {"checkpoint", required_argument, NULL, FLAG_CHECKPOINT}, \
  {"save-every", required_argument, NULL, FLAG_SAVE_EVERY}, \
  {"keep", required_argument, NULL, FLAG_KEEP}, \
  {"stop-after", required_argument, NULL, FLAG_STOP_AFTER}, \
  {"resume", no_argument, NULL, FLAG_RESUME}, \
  {"graph", no_argument, NULL, FLAG_GRAPH}, \
  {"deterministic", no_argument, NULL, FLAG_DETERMINISTIC}, \
  {"json", no_argument, NULL, FLAG_JSON}, \
  {"report-every", required_argument, NULL, FLAG_REPORT_EVERY}, \
  {"validate-every", required_argument, NULL, FLAG_VALIDATE_EVERY}, \
  {"show-plan", no_argument, NULL, FLAG_SHOW_PLAN}, \
  {"version", no_argument, NULL, FLAG_VERSION}, \
  {"help", no_argument, NULL, FLAG_HELP}
// clang-format on

/* A program fills in `steps`, `batch` and `lr` where they are left at 0. */
typedef struct common_flags {
  int64_t steps, warmup, batch, seed;
  double lr;
  gt_device device;
  precision precision;
  gt_dtype autocast; /* that goes with it: GT_DTYPE_DEFAULT for none, and bf16 for FP8 */
  gt_sharding zero;
  bool graph, json, show_plan;
  bool help, version;  /* with --version both are set, and no later flag is read */
  double report_every; /* in seconds, or negative for the default */
  const char *weights, *checkpoint;
  int64_t save_every, keep, stop_after, validate_every;
  bool resume;
} common_flags;

/* Call it after gt_init. */
common_flags common_flags_defaults(void);
/* Gives false if the flag is none of them. */
bool common_flags_read(const parsed_flag *given, common_flags *f);
/* Ends the job if they do not fit together, or do not fit the machine. */
void common_flags_check(const common_flags *f);

/* Answers --help or --version. */
void print_help(const common_flags *f, const char *program, const char *own_help);

/* As --autocast takes it. */
const char *precision_name(const common_flags *f);

int64_t warmup_steps(const common_flags *f);
/* At `step`, counting from 1: a warm-up, then a cosine down to a tenth of the peak. */
double learning_rate(const common_flags *f, int64_t step);

/* Prints a line for people, on rank 0. With --json, standard output is kept for the steps. */
void say(const common_flags *f, const char *format, ...) GT_PRINTF(2, 3);

#endif
