#include "examples/gpt/flags.h"

#include "examples/gpt/text.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char FLAGS_HELP[] =
    "usage: [mpirun -n RANKS] gpt --text FILE [FLAG...]\n"
    "\n"
    "Trains a GPT-2 model on the bytes of a text file, then validates it and writes a sample.\n"
    "\n"
    "  --text FILE              the text, whose last tenth is held out for validation\n"
    "  --steps N                training steps (600)\n"
    "  --model tiny|gpt2        2 layers of width 128, or 12 of width 768 (tiny)\n"
    "  --batch N                rows in a step, over all ranks (16)\n"
    "  --context N              bytes in a row (tiny 64, gpt2 1024)\n"
    "  --lr X                   the peak learning rate (tiny 3e-3, gpt2 3e-4)\n"
    "  --dropout P              the probability of dropout (0)\n"
    "  --dp N                   data-parallel ranks (all that --tp leaves)\n"
    "  --tp N                   tensor-parallel ranks (1)\n"
    "  --device cpu|cuda        (cuda if every rank has a GPU)\n"
    "  --autocast off|bf16|f16  mixed precision; f16 scales the loss (bf16)\n"
    "  --seed N                 for the weights, the batches and dropout (0)\n"
    "  --pack                   each paragraph attends only to itself\n"
    "  --graph                  captures the step as a CUDA graph and replays it\n"
    "  --json                   prints {\"step\", \"loss\"} for each step, and the rest to stderr\n"
    "  --help";

static const struct preset {
  gpt_config config;
  double lr;
} PRESETS[] = {
    {{TEXT_VOCABULARY, .context = 64, .width = 128, .heads = 4, .layers = 2}, 3e-3},
    {{TEXT_VOCABULARY, .context = 1024, .width = 768, .heads = 12, .layers = 12}, 3e-4},
};

typedef struct parser {
  char **rest;
  const char *flag;   /* the one being read */
  const char *joined; /* what follows its "=", or NULL */
} parser;

static bool is_switch(const parser *p, const char *name) {
  return !strcmp(*p->rest, name);
}

/* Whether the argument is NAME VALUE or NAME=VALUE. */
static bool is_flag(parser *p, const char *name) {
  size_t length = strcspn(*p->rest, "=");
  p->flag = name;
  p->joined = (*p->rest)[length] ? *p->rest + length + 1 : NULL;
  return length == strlen(name) && !strncmp(*p->rest, name, length);
}

static const char *read_value(parser *p) {
  if (p->joined)
    return p->joined;
  if (p->rest[1] && strncmp(p->rest[1], "--", 2) != 0)
    return *++p->rest;
  gt_fail("%s needs a value. See --help", p->flag);
  return "";
}

static int64_t read_whole(parser *p, int64_t least, int64_t most) {
  const char *value = read_value(p);
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(value, &end, 10);
  if (errno || end == value || *end || number < least || number > most)
    gt_fail("%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'", p->flag, least,
            most, value);
  return number;
}

/* NaN if the value is not a number. */
static double read_real(parser *p) {
  const char *value = read_value(p);
  char *end = NULL;
  double number = strtod(value, &end);
  return end == value || *end ? NAN : number;
}

/* The position of the value among choices such as "cpu|cuda". */
static int read_choice(parser *p, const char *choices) {
  const char *value = read_value(p);
  int position = 0;
  for (const char *choice = choices; *choice; position++) {
    size_t length = strcspn(choice, "|");
    if (length == strlen(value) && !strncmp(choice, value, length))
      return position;
    choice += length + (choice[length] == '|');
  }
  gt_fail("%s must be %s, not '%s'", p->flag, choices, value);
  return 0;
}

static gt_dtype read_autocast(parser *p) {
  int choice = read_choice(p, "off|bf16|f16");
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

static double read_dropout(parser *p) {
  double probability = read_real(p);
  if (!(probability >= 0 && probability < 1))
    gt_fail("--dropout must be a number that is at least 0 and less than 1");
  return probability;
}

static void read_flag(parser *p, flags *f, const struct preset **preset) {
  if (is_flag(p, "--text"))
    f->text = read_value(p);
  else if (is_flag(p, "--steps"))
    f->steps = read_whole(p, 1, INT32_MAX);
  else if (is_flag(p, "--model"))
    *preset = &PRESETS[read_choice(p, "tiny|gpt2")];
  else if (is_flag(p, "--batch"))
    f->batch = read_whole(p, 1, 1 << 24);
  else if (is_flag(p, "--context"))
    f->config.context = read_whole(p, 1, 1 << 24);
  else if (is_flag(p, "--lr"))
    f->training.lr = read_lr(p);
  else if (is_flag(p, "--dropout"))
    f->training.dropout = read_dropout(p);
  else if (is_flag(p, "--dp"))
    f->dp = read_whole(p, 1, INT32_MAX);
  else if (is_flag(p, "--tp"))
    f->tp = read_whole(p, 1, INT32_MAX);
  else if (is_flag(p, "--device"))
    f->device = read_choice(p, "cpu|cuda") ? GT_CUDA : GT_CPU;
  else if (is_flag(p, "--autocast"))
    f->training.autocast = read_autocast(p);
  else if (is_flag(p, "--seed"))
    f->seed = read_whole(p, 0, INT64_MAX);
  else if (is_switch(p, "--pack"))
    f->pack = true;
  else if (is_switch(p, "--graph"))
    f->training.graph = true;
  else if (is_switch(p, "--json"))
    f->json = true;
  else if (is_switch(p, "--help") || is_switch(p, "-h"))
    f->help = true;
  else
    gt_fail("'%s' is not a flag of gpt. See --help", *p->rest);
}

static void fit_to_ranks(flags *f) {
  const int ranks = gt_world_size();
  if (!f->dp && ranks % f->tp)
    gt_fail("--tp %" PRId64 " does not divide the number of ranks, which is %d. Start a multiple "
            "of %" PRId64 " with mpirun -n",
            f->tp, ranks, f->tp);
  if (!f->dp)
    f->dp = ranks / f->tp;
  if (f->dp * f->tp != ranks)
    gt_fail("--dp %" PRId64 " times --tp %" PRId64 " must be the number of ranks, which is %d. "
            "Change them, or use mpirun -n %" PRId64,
            f->dp, f->tp, ranks, f->dp * f->tp);
}

flags flags_parse(int argc, char **argv) {
  flags f = {.training.autocast = GT_BF16,
             .steps = 600,
             .batch = 16,
             .tp = 1,
             .device = gt_default_device()};
  const struct preset *preset = &PRESETS[0];
  for (parser p = {.rest = argv + 1}; p.rest < argv + argc && !f.help; p.rest++)
    read_flag(&p, &f, &preset);
  if (f.help)
    return f;

  const int64_t context = f.config.context;
  f.config = preset->config;
  if (context)
    f.config.context = context;
  if (f.training.lr == 0)
    f.training.lr = preset->lr;
  fit_to_ranks(&f);
  if (f.device == GT_CUDA && gt_default_device() != GT_CUDA)
    gt_fail("--device cuda needs a GPU for every rank, and a build with CUDA. Use --device cpu");
  if (!f.text)
    gt_fail("--text FILE is needed, to name the text to train on. See --help");
  return f;
}
