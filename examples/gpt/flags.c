#include "examples/gpt/flags.h"

#include "examples/common/allocate.h"
#include "examples/gpt/export.h"
#include "examples/gpt/token_file.h"
#include "examples/gpt/weights.h"

#include <inttypes.h>
#include <stdio.h>

#define GPT_NAMES "tiny|gpt2|gpt2-medium|gpt2-large|gpt2-xl|gpt3-6.7b|gpt3-13b|gpt3-175b"
#define LLAMA_NAMES "llama-tiny|llama-100m|llama3-8b|llama3-70b|llama3-405b|qwen3-30b-a3b"
#define SCHEDULE_NAMES "1f1b|interleaved|zero-bubble"

const char FLAGS_HELP[] =
    "usage: [mpirun -n RANKS] gpt --text FILE | --tokens FILE [FLAG...]\n"
    "       [mpirun -n RANKS] gpt --weights PATH --prompt TEXT | --export DIR [FLAG...]\n"
    "\n"
    "Trains a GPT-2 or a Llama and validates it. A model of bytes then writes a sample.\n"
    "With nothing to train on, it only samples from the weights, or exports them.\n"
    "\n"
    "  --text FILE              trains on its bytes; the last tenth is held out for validation.\n"
    "                           It may be compressed, a folder or a pipe, and be given again\n"
    "  --tokens FILE            or on a file of binary tokens, as nanoGPT and llm.c write them\n"
    "  --token-bits 16|32       of a token, in a file with no header (what its start suggests)\n"
    "  --vocabulary N           (256 for text; 50304 for 16-bit tokens; 128256 for 32-bit\n"
    "                           ones, and for llama3)\n"
    "  --model NAME             (tiny, which has 2 layers of width 128)\n"
    "                           " GPT_NAMES "\n"
    "                           " LLAMA_NAMES "\n"
    "  --weights PATH           starts from Hugging Face's GPT-2 or Llama there, or from a\n"
    "                           checkpoint, and takes its sizes\n"
    "  --export DIR             ends by writing a folder that transformers loads\n"
    "  --prompt TEXT            that the sample of a model of bytes goes on from\n"
    "  --sample-length N        in bytes (up to 400)\n"
    "  --temperature X          of the sample; 0 takes the likeliest byte (0.7)\n"
    "  --validation-batches N   that each validation draws; 0 for none (8)\n"
    "  --steps N                of the whole training (600)\n"
    "  --batch N                rows in a step, over all ranks (16; gpt3 and llama3 512 to 2048)\n"
    "  --context N              tokens in a row (tiny 64, gpt2 1024, gpt3 2048, llama3 8192)\n"
    "  --lr X                   the peak learning rate (tiny 3e-3, gpt2 3e-4, less for larger)\n"
    "  --dropout P              the probability of dropout (0)\n"
    "  --pack                   each paragraph of a text attends only to itself\n"
    "  --autocast fp8|fp8-block  the blocks' products in FP8, scaled by tensor or by 128 values\n"
    "  --experts N              in place of each feed-forward layer (none; qwen3 128)\n"
    "  --chosen K               experts for each token (2; qwen3 8)\n"
    "  --balance X              the weight of the experts' balancing loss (0.01)\n"
    "  --dp N                   data-parallel ranks (all that --tp, --cp and --pp leave)\n"
    "  --ep N                   of those, how many split the experts among them (1)\n"
    "  --tp N                   tensor-parallel ranks (1)\n"
    "  --sp                     also splits the residual stream's tokens over those\n"
    "  --cp N                   context-parallel ranks, which split each row's tokens (1)\n"
    "  --pp N                   pipeline stages (1)\n"
    "  --micro-batches N        that a batch is cut into (as many as --pp)\n"
    "  --virtual-stages N       runs of layers that each of --pp takes in turn (1; interleaved 2)\n"
    "  --schedule NAME          " SCHEDULE_NAMES " (1f1b, interleaved if it can be)\n"
    "  --recompute              runs each block again in the backward pass, to save its memory\n"
    "  --keep-products          but keeps the results of its products and attention\n"
    "  --gradient-dtype NAME    f32|bf16, in which gradients travel under --zero (f32)\n"
    "  --keep-gathered          --zero 3 gathers each weight once a step, and not for each use\n"
    "  --keep-gradients         and scatters each gradient once a step, not for each micro-batch\n";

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
  FLAG_CP,
  FLAG_VIRTUAL_STAGES,
  FLAG_SCHEDULE,
  FLAG_RECOMPUTE,
  FLAG_KEEP_PRODUCTS,
  FLAG_GRADIENT_DTYPE,
  FLAG_KEEP_GATHERED,
  FLAG_KEEP_GRADIENTS,
  FLAG_EXPERTS,
  FLAG_CHOSEN,
  FLAG_BALANCE,
  FLAG_EP,
  FLAG_EXPORT,
  FLAG_PROMPT,
  FLAG_SAMPLE_LENGTH,
  FLAG_TEMPERATURE,
  FLAG_VALIDATION_BATCHES,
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
    {"cp", required_argument, NULL, FLAG_CP},
    {"virtual-stages", required_argument, NULL, FLAG_VIRTUAL_STAGES},
    {"schedule", required_argument, NULL, FLAG_SCHEDULE},
    {"recompute", no_argument, NULL, FLAG_RECOMPUTE},
    {"keep-products", no_argument, NULL, FLAG_KEEP_PRODUCTS},
    {"gradient-dtype", required_argument, NULL, FLAG_GRADIENT_DTYPE},
    {"keep-gathered", no_argument, NULL, FLAG_KEEP_GATHERED},
    {"keep-gradients", no_argument, NULL, FLAG_KEEP_GRADIENTS},
    {"experts", required_argument, NULL, FLAG_EXPERTS},
    {"chosen", required_argument, NULL, FLAG_CHOSEN},
    {"balance", required_argument, NULL, FLAG_BALANCE},
    {"ep", required_argument, NULL, FLAG_EP},
    {"export", required_argument, NULL, FLAG_EXPORT},
    {"prompt", required_argument, NULL, FLAG_PROMPT},
    {"sample-length", required_argument, NULL, FLAG_SAMPLE_LENGTH},
    {"temperature", required_argument, NULL, FLAG_TEMPERATURE},
    {"validation-batches", required_argument, NULL, FLAG_VALIDATION_BATCHES},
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
    /* vocabulary, context, width, heads, layers */
    {{0, 64, 128, 8, 4, .is_llama = true, .key_heads = 4, .hidden = 256}, 3e-3, 16},
    {{0, 512, 768, 12, 16, .is_llama = true, .key_heads = 4, .hidden = 2048}, 6e-4, 16},
    {{128256, 8192, 4096, 32, 32, .is_llama = true, .key_heads = 8, .hidden = 14336}, 3e-4, 512},
    {{128256, 8192, 8192, 64, 80, .is_llama = true, .key_heads = 8, .hidden = 28672}, 1.5e-4, 1024},
    {{128256, 8192, 16384, 128, 126, .is_llama = true, .key_heads = 8, .hidden = 53248},
     8e-5,
     2048},
    {{151936, 4096, 2048, 32, 48, .is_llama = true, .key_heads = 4, .hidden = 768, .head_size = 128,
      .epsilon = 1e-6, .rotary_base = 1e6, .norms_heads = true, .experts = 128, .chosen = 8},
     3e-4,
     1024},
};

static double read_dropout(const parsed_flag *given) {
  double probability = read_real(given);
  if (!(probability >= 0 && probability < 1))
    gt_fail("--dropout must be a number that is at least 0 and less than 1");
  return probability;
}

/* Gives false if the flag is not about parallelism. */
static bool read_plan_flag(const parsed_flag *given, flags *f) {
  const int most_ranks = 1 << 24;
  const int most_pp = 96;
  gpt_plan *plan = &f->plan;
  switch (given->code) {
  case FLAG_DP:
    plan->dp = (int)read_whole(given, 1, most_ranks);
    break;
  case FLAG_EP:
    plan->ep = (int)read_whole(given, 1, most_ranks);
    break;
  case FLAG_TP:
    plan->tp = (int)read_whole(given, 1, most_ranks);
    break;
  case FLAG_SP:
    plan->sp = true;
    break;
  case FLAG_CP:
    plan->cp = (int)read_whole(given, 1, 1 << 12);
    break;
  case FLAG_PP:
    plan->pp = (int)read_whole(given, 1, most_pp);
    break;
  case FLAG_VIRTUAL_STAGES:
    plan->virtual_stages = (int)read_whole(given, 1, GPT_MOST_STAGES);
    break;
  case FLAG_SCHEDULE:
    f->schedule = (gt_schedule)read_choice(given, SCHEDULE_NAMES);
    break;
  case FLAG_RECOMPUTE:
    plan->recompute = true;
    break;
  case FLAG_KEEP_PRODUCTS:
    plan->keep_products = true;
    break;
  case FLAG_GRADIENT_DTYPE:
    plan->gradient_dtype = read_choice(given, "f32|bf16") ? GT_BF16 : GT_DTYPE_DEFAULT;
    break;
  case FLAG_KEEP_GATHERED:
    plan->keep_gathered = true;
    break;
  case FLAG_KEEP_GRADIENTS:
    plan->keep_gradients = true;
    break;
  default:
    return false;
  }
  return true;
}

/* Gives false if the flag is not about what follows the training. */
static bool read_result_flag(const parsed_flag *given, flags *f) {
  switch (given->code) {
  case FLAG_EXPORT:
    f->export = read_value(given);
    break;
  case FLAG_PROMPT:
    f->prompt = read_value(given);
    break;
  case FLAG_SAMPLE_LENGTH:
    f->sample_length = read_whole(given, 1, 1 << 24);
    break;
  case FLAG_TEMPERATURE:
    f->temperature = read_real(given);
    if (!(f->temperature >= 0 && f->temperature <= 100))
      gt_fail("--temperature must be a number from 0 to 100");
    break;
  case FLAG_VALIDATION_BATCHES:
    f->validation_batches = (int)read_whole(given, 0, INT32_MAX);
    break;
  default:
    return false;
  }
  return true;
}

static void read_flag(const parsed_flag *given, flags *f, const struct preset **preset) {
  switch (given->code) {
  case FLAG_TEXT:
  case FLAG_TOKENS:
    *(given->code == FLAG_TEXT ? &f->text : &f->tokens) = true;
    f->files[f->file_count++] = read_value(given);
    break;
  case FLAG_TOKEN_BITS:
    f->token_bits = read_choice(given, "16|32") ? 32 : 16;
    break;
  case FLAG_VOCABULARY:
    f->config.vocabulary = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_MODEL:
    *preset = &PRESETS[read_choice(given, GPT_NAMES "|" LLAMA_NAMES)];
    break;
  case FLAG_CONTEXT:
    f->context = read_whole(given, 1, 1 << 24);
    break;
  case FLAG_DROPOUT:
    f->dropout = read_dropout(given);
    break;
  case FLAG_MICRO_BATCHES:
    f->micro_batches = (int)read_whole(given, 1, 1 << 16);
    break;
  case FLAG_EXPERTS:
    f->experts = read_whole(given, 1, 1 << 16);
    break;
  case FLAG_CHOSEN:
    f->chosen = read_whole(given, 1, 1 << 16);
    break;
  case FLAG_BALANCE:
    f->balance = read_real(given);
    if (!(f->balance >= 0 && f->balance <= 100))
      gt_fail("--balance must be a number from 0 to 100");
    break;
  case FLAG_PACK:
    f->pack = true;
    break;
  default:
    if (!read_plan_flag(given, f) && !read_result_flag(given, f) &&
        !common_flags_read(given, &f->common))
      refuse_flag(given, OPTIONS, "gpt");
  }
}

static void fit_to_ranks(gpt_plan *plan) {
  const int ranks = gt_world_size();
  const int64_t replica = (int64_t)plan->tp * plan->cp * plan->pp;
  char cp[32] = "";
  if (plan->cp > 1)
    snprintf(cp, sizeof cp, " times --cp %d", plan->cp);
  if (!plan->dp && ranks % replica)
    gt_fail("--tp %d%s times --pp %d does not divide the number of ranks, which is %d. Start a "
            "multiple of %" PRId64 " with mpirun -n",
            plan->tp, cp, plan->pp, ranks, replica);
  if (!plan->dp)
    plan->dp = (int)(ranks / replica);
  if (ranks % replica || plan->dp != ranks / replica)
    gt_fail(
        "--dp %d times --tp %d%s times --pp %d must be the number of ranks, which is %d. Change "
        "them, or use mpirun -n %.0f",
        plan->dp, plan->tp, cp, plan->pp, ranks, plan->dp * (double)replica);
}

/* The weights may have come from this program, and so be of one of its presets. */
static void guess_heads(flags *f) {
  const int64_t head_size = 64;
  f->config.heads = f->config.width >= head_size ? f->config.width / head_size : 1;
  for (size_t i = 0; i < sizeof PRESETS / sizeof *PRESETS; i++)
    if (f->config.width == PRESETS[i].config.width && !PRESETS[i].config.is_llama)
      f->config.heads = PRESETS[i].config.heads;
  say(&f->common,
      "warning: %s does not say how many heads it has, so %d are assumed. Set n_head in a "
      "config.json there",
      f->common.weights, (int)f->config.heads);
}

/* A GPT-2 has a table of positions, and a Llama takes any number of them. */
static void fit_to_weights(flags *f) {
  const int64_t usual_llama_context = 2048;
  gpt_config *config = &f->config;
  if (config->is_llama) {
    if (!config->context || config->context > usual_llama_context)
      config->context = usual_llama_context;
    config->context = f->context = f->context ? f->context : config->context;
    return;
  }
  f->context = f->context ? f->context : config->context;
  if (!config->heads)
    guess_heads(f);
  if (config->width % config->heads)
    gt_fail("%s has a width of %d, which %d heads do not divide. Set n_head in a config.json there",
            f->common.weights, (int)config->width, (int)config->heads);
  if (f->context > config->context)
    gt_fail("--context must be at most %" PRId64 ", the positions that %s has", config->context,
            f->common.weights);
}

static void choose_sizes(flags *f, gpt_config preset) {
  const int64_t vocabulary = f->config.vocabulary;
  const char *weights = f->common.weights;
  f->config = weights ? gpt_stored_config(weights) : preset;
  if (!weights) {
    f->config.context = f->context = f->context ? f->context : preset.context;
    f->config.vocabulary = vocabulary ? vocabulary : preset.vocabulary;
    return;
  }
  fit_to_weights(f);
  if (vocabulary && vocabulary != f->config.vocabulary)
    gt_fail("--vocabulary must be %" PRId64 ", as in %s", f->config.vocabulary, weights);
  if (f->text && !vocabulary && f->config.vocabulary > TEXT_VOCABULARY)
    gt_fail(
        "%s has a vocabulary of %" PRId64 " tokens, and --text would feed it bytes in their "
        "place. Run `gestalt tokenize --model %s --data %s --out tokens.bin`, and give --tokens "
        "tokens.bin. If the model was trained on bytes, add --vocabulary %" PRId64,
        weights, f->config.vocabulary, weights, f->files[0], f->config.vocabulary);
}

static void choose_experts(flags *f) {
  const double usual_balance = 0.01;
  gpt_config *c = &f->config;
  if (f->common.weights && f->experts && f->experts != c->experts)
    gt_fail("%s has %d experts. Leave out --experts", f->common.weights, (int)c->experts);
  c->experts = f->experts ? f->experts : c->experts;
  c->chosen = f->chosen ? f->chosen : c->chosen ? c->chosen : 2;
  if (!f->chosen && c->chosen > c->experts)
    c->chosen = c->experts;
  c->balance = f->balance < 0 ? usual_balance : f->balance;
  if (!c->experts && (f->chosen || f->balance >= 0 || f->plan.ep > 1))
    gt_fail("--chosen, --balance and --ep need --experts");
  if (c->chosen > c->experts)
    gt_fail("--chosen must be at most the %d of --experts", (int)c->experts);
  if (f->plan.dp % f->plan.ep)
    gt_fail("--ep %d must divide the %d data-parallel ranks", f->plan.ep, f->plan.dp);
  if (c->experts && !c->is_llama && f->export)
    gt_fail("transformers has no GPT-2 with experts to --export as. Choose a Llama for --model");
}

/* The program has no tokenizer. */
static void check_sample(const flags *f) {
  const int64_t vocabulary = f->config.vocabulary;
  if ((f->prompt || f->sample_length) && (vocabulary ? vocabulary != TEXT_VOCABULARY : f->tokens))
    gt_fail("--prompt and --sample-length are for a model of bytes, whose vocabulary is 256. For "
            "any other, run `gestalt generate --model DIR --prompt TEXT` on Hugging Face's folder, "
            "or on one that --export wrote");
}

static void check(const flags *f) {
  common_flags_check(&f->common);
  const bool only_uses_weights = !f->file_count && (f->prompt || f->sample_length || f->export);
  if (only_uses_weights && (!f->common.weights || f->common.checkpoint))
    gt_fail("with no --text or --tokens to train on, give the model or the checkpoint's folder to "
            "--weights, and leave out --checkpoint");
  if (f->text == f->tokens && !only_uses_weights)
    gt_fail("one of --text FILE and --tokens FILE is needed, to train on. See --help");
  if (f->export)
    gpt_check_export(f->export, f->common.weights, f->common.checkpoint);
  if (f->pack && f->tokens)
    gt_fail("--pack finds the paragraphs of a --text, and --tokens has none");
  if (f->token_bits && f->text)
    gt_fail("--token-bits is for --tokens, and a --text is read as bytes");
  if (f->micro_batches > f->common.batch)
    gt_fail("--micro-batches must be at most the %" PRId64 " rows of --batch", f->common.batch);
  if (f->plan.pp * f->plan.virtual_stages > GPT_MOST_STAGES)
    gt_fail("--pp times --virtual-stages must be at most %d", GPT_MOST_STAGES);
  if (f->plan.keep_products && !f->plan.recompute)
    gt_fail("--keep-products needs --recompute");
  if (f->plan.gradient_dtype && !f->plan.zero)
    gt_fail("--gradient-dtype needs --zero 1, 2 or 3");
  if ((f->plan.keep_gathered || f->plan.keep_gradients) && f->plan.zero != GT_SHARD_PARAMETERS)
    gt_fail("--keep-%s needs --zero 3", f->plan.keep_gathered ? "gathered" : "gradients");
}

flags flags_parse(int argc, char **argv) {
  flags f = {.common = common_flags_defaults(),
             .files = allocate(argc, sizeof *f.files, "the number of flags"),
             .validation_batches = 8,
             .plan = {.tp = 1, .pp = 1, .cp = 1, .ep = 1},
             .balance = -1,
             .temperature = 0.7};
  common_flags *common = &f.common;
  const struct preset *preset = &PRESETS[0];
  common->steps = 600;
  for (parsed_flag given; !common->help && next_flag(argc, argv, OPTIONS, &given);)
    read_flag(&given, &f, &preset);
  if (common->help)
    return f;

  if (!common->batch)
    common->batch = preset->batch;
  if (!f.micro_batches)
    f.micro_batches = f.plan.pp < common->batch ? f.plan.pp : (int)common->batch;
  f.plan.device = common->device;
  f.plan.zero = common->zero;
  f.plan.zero_bubble = f.schedule == GT_SCHEDULE_ZERO_BUBBLE;
  if (!f.plan.virtual_stages)
    f.plan.virtual_stages = f.schedule == GT_SCHEDULE_INTERLEAVED ? 2 : 1;
  fit_to_ranks(&f.plan);
  check(&f);
  choose_sizes(&f, preset->config);
  choose_experts(&f);
  check_sample(&f);
  if (common->lr == 0)
    common->lr =
        common->weights && preset == PRESETS ? (f.config.is_llama ? 5e-5 : 3e-4) : preset->lr;
  return f;
}

void flags_free(flags *f) {
  free((void *)f->files);
}
