#include "examples/gpt/flags.h"

#include "examples/gpt/weights.h"

#include <inttypes.h>

#define PRESET_NAMES "tiny|gpt2|gpt2-medium|gpt2-large|gpt2-xl|gpt3-6.7b|gpt3-13b|gpt3-175b"

const char FLAGS_HELP[] =
    "usage: [mpirun -n RANKS] gpt --text FILE | --tokens FILE [FLAG...]\n"
    "\n"
    "Trains a GPT-2 model and validates it. A model of bytes then writes a sample.\n"
    "\n"
    "  --text FILE              trains on its bytes; the last tenth is held out for validation\n"
    "  --tokens FILE            or on a file of binary tokens, as nanoGPT and llm.c write them\n"
    "  --token-bits 16|32       of a token, in a file with no header (what its start suggests)\n"
    "  --vocabulary N           (256 for text; 50304 for 16-bit tokens, 128256 for 32-bit)\n"
    "  --model NAME             (tiny, which has 2 layers of width 128)\n"
    "                           " PRESET_NAMES "\n"
    "  --weights PATH           starts from Hugging Face's GPT-2 there, and takes its sizes\n"
    "  --steps N                of the whole training (600)\n"
    "  --batch N                rows in a step, over all ranks (16; gpt3 1024 or 1536)\n"
    "  --context N              tokens in a row (tiny 64, gpt2 1024, gpt3 2048)\n"
    "  --lr X                   the peak learning rate (tiny 3e-3, gpt2 3e-4, less for larger)\n"
    "  --dropout P              the probability of dropout (0)\n"
    "  --pack                   each paragraph of a text attends only to itself\n"
    "  --dp N                   data-parallel ranks (all that --tp and --pp leave)\n"
    "  --tp N                   tensor-parallel ranks (1)\n"
    "  --sp                     also splits the residual stream's tokens over those\n"
    "  --pp N                   pipeline stages (1)\n"
    "  --micro-batches N        that a batch is cut into (as many as the stages)\n";

enum {
  FLAG_TEXT = FIRST_OWN_FLAG,
  FLAG_TOKENS,
  FLAG_TOKEN_BITS,
  FLAG_VOCABULARY,
  FLAG_MODEL,
  FLAG_CONTEXT,
  FLAG_DROPOUT,
  FLAG_DP,
  FLAG_TP,
  FLAG_PP,
  FLAG_MICRO_BATCHES,
  FLAG_SP,
  FLAG_PACK,
};

static const struct option OPTIONS[] = {
    {"text", required_argument, NULL, FLAG_TEXT},
    {"tokens", required_argument, NULL, FLAG_TOKENS},
    {"token-bits", required_argument, NULL, FLAG_TOKEN_BITS},
    {"vocabulary", required_argument, NULL, FLAG_VOCABULARY},
    {"model", required_argument, NULL, FLAG_MODEL},
    {"context", required_argument, NULL, FLAG_CONTEXT},
    {"dropout", required_argument, NULL, FLAG_DROPOUT},
    {"dp", required_argument, NULL, FLAG_DP},
    {"tp", required_argument, NULL, FLAG_TP},
    {"pp", required_argument, NULL, FLAG_PP},
    {"micro-batches", required_argument, NULL, FLAG_MICRO_BATCHES},
    {"sp", no_argument, NULL, FLAG_SP},
    {"pack", no_argument, NULL, FLAG_PACK},
    COMMON_OPTIONS,
    {NULL},
};

static const struct preset {
  gpt_config config;
  double lr;
  int64_t batch;
} PRESETS[] = {
    {{.context = 64, .width = 128, .heads = 4, .layers = 2}, 3e-3, 16},
    {{.context = 1024, .width = 768, .heads = 12, .layers = 12}, 3e-4, 16},
    {{.context = 1024, .width = 1024, .heads = 16, .layers = 24}, 3e-4, 16},
    {{.context = 1024, .width = 1280, .heads = 20, .layers = 36}, 2.5e-4, 16},
    {{.context = 1024, .width = 1600, .heads = 25, .layers = 48}, 2e-4, 16},
    {{.context = 2048, .width = 4096, .heads = 32, .layers = 32}, 1.2e-4, 1024},
    {{.context = 2048, .width = 5120, .heads = 40, .layers = 40}, 1e-4, 1024},
    {{.context = 2048, .width = 12288, .heads = 96, .layers = 96}, 6e-5, 1536},
};

static double read_dropout(const parsed_flag *given) {
  double probability = read_real(given);
  if (!(probability >= 0 && probability < 1))
    gt_fail("--dropout must be a number that is at least 0 and less than 1");
  return probability;
}

static void read_flag(const parsed_flag *given, flags *f, const struct preset **preset) {
  const int most_ranks = 1 << 24;
  switch (given->code) {
  case FLAG_TEXT:
    f->text = read_value(given);
    break;
  case FLAG_TOKENS:
    f->tokens = read_value(given);
    break;
  case FLAG_TOKEN_BITS:
    f->token_bits = read_choice(given, "16|32") ? 32 : 16;
    break;
  case FLAG_VOCABULARY:
    f->config.vocabulary = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_MODEL:
    *preset = &PRESETS[read_choice(given, PRESET_NAMES)];
    break;
  case FLAG_CONTEXT:
    f->context = read_whole(given, 1, 1 << 24);
    break;
  case FLAG_DROPOUT:
    f->dropout = read_dropout(given);
    break;
  case FLAG_DP:
    f->plan.dp = (int)read_whole(given, 1, most_ranks);
    break;
  case FLAG_TP:
    f->plan.tp = (int)read_whole(given, 1, most_ranks);
    break;
  case FLAG_PP:
    f->plan.pp = (int)read_whole(given, 1, GPT_MOST_STAGES);
    break;
  case FLAG_MICRO_BATCHES:
    f->micro_batches = (int)read_whole(given, 1, 1 << 16);
    break;
  case FLAG_SP:
    f->plan.sp = true;
    break;
  case FLAG_PACK:
    f->pack = true;
    break;
  default:
    if (!common_flags_read(given, &f->common))
      gt_fail("'%s' is not a flag of gpt. See --help", given->word);
  }
}

static void fit_to_ranks(gpt_plan *plan) {
  const int ranks = gt_world_size();
  const int64_t replica = (int64_t)plan->tp * plan->pp;
  if (!plan->dp && ranks % replica)
    gt_fail("--tp %d times --pp %d does not divide the number of ranks, which is %d. Start a "
            "multiple of %" PRId64 " with mpirun -n",
            plan->tp, plan->pp, ranks, replica);
  if (!plan->dp)
    plan->dp = (int)(ranks / replica);
  if (plan->dp * replica != ranks)
    gt_fail("--dp %d times --tp %d times --pp %d must be the number of ranks, which is %d. Change "
            "them, or use mpirun -n %" PRId64,
            plan->dp, plan->tp, plan->pp, ranks, plan->dp * replica);
}

/* The weights may have come from this program, and so be of one of its presets. */
static void guess_heads(flags *f) {
  const int64_t head_size = 64;
  f->config.heads = f->config.width >= head_size ? f->config.width / head_size : 1;
  for (size_t i = 0; i < sizeof PRESETS / sizeof *PRESETS; i++)
    if (f->config.width == PRESETS[i].config.width)
      f->config.heads = PRESETS[i].config.heads;
  say(&f->common,
      "warning: %s does not say how many heads it has, so %d are assumed. Set n_head in a "
      "config.json there",
      f->common.weights, (int)f->config.heads);
}

static void choose_sizes(flags *f, gpt_config preset) {
  const int64_t vocabulary = f->config.vocabulary;
  f->config = f->common.weights ? gpt_stored_config(f->common.weights) : preset;
  if (!f->context)
    f->context = f->config.context;
  if (!f->common.weights) {
    f->config.context = f->context;
    f->config.vocabulary = vocabulary;
    return;
  }
  if (!f->config.heads)
    guess_heads(f);
  if (f->config.width % f->config.heads)
    gt_fail("%s has a width of %d, which %d heads do not divide. Set n_head in a config.json there",
            f->common.weights, (int)f->config.width, (int)f->config.heads);
  if (f->context > f->config.context)
    gt_fail("--context must be at most %" PRId64 ", the positions that %s has", f->config.context,
            f->common.weights);
  if (vocabulary && vocabulary != f->config.vocabulary)
    gt_fail("--vocabulary must be %" PRId64 ", as in %s", f->config.vocabulary, f->common.weights);
}

static void check(const flags *f) {
  common_flags_check(&f->common);
  if (!f->text == !f->tokens)
    gt_fail("one of --text FILE and --tokens FILE is needed, to train on. See --help");
  if (f->pack && f->tokens)
    gt_fail("--pack finds the paragraphs of a --text, and --tokens has none");
  if (f->token_bits && f->text)
    gt_fail("--token-bits is for --tokens, and a --text is read as bytes");
  if (f->micro_batches > f->common.batch)
    gt_fail("--micro-batches must be at most the %" PRId64 " rows of --batch", f->common.batch);
}

flags flags_parse(int argc, char **argv) {
  flags f = {.common = common_flags_defaults(), .plan = {.tp = 1, .pp = 1}};
  common_flags *common = &f.common;
  const struct preset *preset = &PRESETS[0];
  common->steps = 600;
  for (parsed_flag given; !common->help && next_flag(argc, argv, OPTIONS, &given);)
    read_flag(&given, &f, &preset);
  if (common->help)
    return f;

  if (common->lr == 0)
    common->lr = (common->weights && preset == PRESETS ? preset + 1 : preset)->lr;
  if (!common->batch)
    common->batch = preset->batch;
  if (!f.micro_batches)
    f.micro_batches = f.plan.pp < common->batch ? f.plan.pp : (int)common->batch;
  f.plan.device = common->device;
  f.plan.zero = common->zero;
  fit_to_ranks(&f.plan);
  check(&f);
  choose_sizes(&f, preset->config);
  return f;
}
