/* Declaring the model's parameters. */
#include "examples/gpt/model.h"

#include <math.h>

static const double DEVIATION = 0.02;

/* Two branches of every block add to the residual stream. */
static double branch_deviation(const gpt_config *config) {
  return DEVIATION / sqrt(2.0 * (double)config->layers);
}

/* An expert's gate and up have a dimension to themselves, so that a split of the hidden units keeps
 * each one's two rows together. */
static void declare_experts(gpt *model, int layer) {
  const gpt_config *c = &model->config;
  const gt_initializer normal = {0, DEVIATION};
  gt_model *all = model->parameters;
  gpt_block *block = &model->blocks[layer];
  block->router = gt_model_parameter(all, GT_SHAPE(c->experts, c->width), normal,
                                     "blocks.%d.router.weight", layer);
  block->experts_gate_up = gt_model_parameter(all, GT_SHAPE(c->experts, 2, c->hidden, c->width),
                                              normal, "blocks.%d.experts.gate_up", layer);
  block->experts_down =
      gt_model_parameter(all, GT_SHAPE(c->experts, c->width, c->hidden),
                         (gt_initializer){0, branch_deviation(c)}, "blocks.%d.experts.down", layer);
}

static void declare_gpt2(gpt *model) {
  const gpt_config *config = &model->config;
  const double branch = branch_deviation(config);
  const int64_t width = config->width;
  gt_model *all = model->parameters;
  model->positions = gt_model_parameter(all, GT_SHAPE(config->context, width),
                                        (gt_initializer){0, DEVIATION}, "positions.weight");
  for (int i = 0; i < config->layers; i++) {
    gpt_block *block = &model->blocks[i];
    block->norm1 = gt_model_layer_norm(all, width, "blocks.%d.norm1", i);
    block->qkv = gt_model_linear(all, width, 3 * width, DEVIATION, "blocks.%d.qkv", i);
    block->proj = gt_model_linear(all, width, width, branch, "blocks.%d.proj", i);
    block->norm2 = gt_model_layer_norm(all, width, "blocks.%d.norm2", i);
    if (config->experts) {
      declare_experts(model, i);
      continue;
    }
    block->up = gt_model_linear(all, width, 4 * width, DEVIATION, "blocks.%d.up", i);
    block->down = gt_model_linear(all, 4 * width, width, branch, "blocks.%d.down", i);
  }
  model->norm = gt_model_layer_norm(all, width, "norm");
}

static gt_layer unbiased(gt_model *all, int layer, const char *name, gt_shape shape,
                         gt_initializer values) {
  return (gt_layer){gt_model_parameter(all, shape, values, "blocks.%d.%s.weight", layer, name)};
}

static void declare_llama(gpt *model) {
  const gpt_config *config = &model->config;
  const gt_initializer ones = {1};
  const gt_initializer normal = {0, DEVIATION};
  const gt_initializer branch = {0, branch_deviation(config)};
  const int64_t width = config->width;
  const int64_t queries = config->heads * config->head_size;
  const int64_t keys = config->key_heads * config->head_size;
  gt_model *all = model->parameters;
  for (int i = 0; i < config->layers; i++) {
    gpt_block *block = &model->blocks[i];
    block->norm1 = unbiased(all, i, "norm1", GT_SHAPE(width), ones);
    block->q = unbiased(all, i, "q", GT_SHAPE(queries, width), normal);
    block->k = unbiased(all, i, "k", GT_SHAPE(keys, width), normal);
    block->v = unbiased(all, i, "v", GT_SHAPE(keys, width), normal);
    if (config->norms_heads) {
      block->q_norm = unbiased(all, i, "q_norm", GT_SHAPE(config->head_size), ones);
      block->k_norm = unbiased(all, i, "k_norm", GT_SHAPE(config->head_size), ones);
    }
    block->proj = unbiased(all, i, "proj", GT_SHAPE(width, queries), branch);
    block->norm2 = unbiased(all, i, "norm2", GT_SHAPE(width), ones);
    if (config->experts) {
      declare_experts(model, i);
      continue;
    }
    block->gate = unbiased(all, i, "gate", GT_SHAPE(config->hidden, width), normal);
    block->up = unbiased(all, i, "up", GT_SHAPE(config->hidden, width), normal);
    block->down = unbiased(all, i, "down", GT_SHAPE(width, config->hidden), branch);
  }
  model->norm.weight = gt_model_parameter(all, GT_SHAPE(width), ones, "norm.weight");
  if (!config->is_tied)
    model->head =
        gt_model_parameter(all, GT_SHAPE(config->vocabulary, width), normal, "head.weight");
}

static gpt_config with_defaults(gpt_config config) {
  config.is_tied |= !config.is_llama;
  if (!config.head_size)
    config.head_size = config.width / config.heads;
  if (!config.hidden)
    config.hidden = 4 * config.width;
  if (config.epsilon == 0)
    config.epsilon = 1e-5;
  if (config.rotary_base == 0)
    config.rotary_base = 500000;
  return config;
}

gpt gpt_declare(gpt_config config, gpt_plan plan) {
  plan.dp += !plan.dp;
  plan.tp += !plan.tp;
  plan.cp += !plan.cp;
  plan.ep += !plan.ep;
  plan.pp += !plan.pp;
  plan.virtual_stages += !plan.virtual_stages;
  gpt model = {with_defaults(config), plan};
  if (config.layers > GPT_MOST_LAYERS || plan.pp * plan.virtual_stages > GPT_MOST_STAGES) {
    gt_fail("a GPT has at most %d layers and %d stages. Raise GPT_MOST_LAYERS or GPT_MOST_STAGES",
            GPT_MOST_LAYERS, GPT_MOST_STAGES);
    return model;
  }
  gpt_plan_meshes(&model);
  model.parameters = gt_model_create(model.meshes[0]);
  model.tokens = gt_model_parameter(model.parameters, GT_SHAPE(config.vocabulary, config.width),
                                    (gt_initializer){0, DEVIATION}, "tokens.weight");
  (config.is_llama ? declare_llama : declare_gpt2)(&model);
  if (model.config.is_tied)
    model.output = gt_model_site(model.parameters, "output.weight");
  for (int stage = 0; stage < model.stages; stage++)
    model.streams[stage] = gt_model_site(model.parameters, "stages.%d.stream", stage);
  gpt_plan_apply(&model);
  return model;
}

gpt gpt_create(gpt_config config, gpt_plan plan) {
  gpt model = gpt_declare(config, plan);
  gt_model_initialize(model.parameters);
  return model;
}

void gpt_destroy(gpt *model) {
  gt_model_destroy(model->parameters);
}

int gpt_first_layer(const gpt *model, int stage) {
  return (int)(stage * model->config.layers / model->stages);
}
