/* The forward pass is written for whole tensors. Only plan.c knows of ranks and layouts. */
#include "examples/gpt/model.h"

#include <math.h>

typedef struct pass {
  const gpt *model;
  double dropout;
  gt_tensor starts;
  gpt_cache *cache;
} pass;

static void declare_parameters(gpt *model) {
  const double deviation = 0.02;
  const gpt_config *config = &model->config;
  /* Two branches of every block add to the residual stream. */
  const double branch_deviation = deviation / sqrt(2.0 * (double)config->layers);
  const gt_initializer normal = {.deviation = deviation};
  const int64_t width = config->width;
  gt_model *all = model->parameters;

  model->tokens =
      gt_model_parameter(all, GT_SHAPE(config->vocabulary, width), normal, "tokens.weight");
  model->positions =
      gt_model_parameter(all, GT_SHAPE(config->context, width), normal, "positions.weight");
  for (int i = 0; i < config->layers; i++) {
    gpt_block *block = &model->blocks[i];
    block->norm1 = gt_model_layer_norm(all, width, "blocks.%d.norm1", i);
    block->qkv = gt_model_linear(all, width, 3 * width, deviation, "blocks.%d.qkv", i);
    block->proj = gt_model_linear(all, width, width, branch_deviation, "blocks.%d.proj", i);
    block->norm2 = gt_model_layer_norm(all, width, "blocks.%d.norm2", i);
    block->up = gt_model_linear(all, width, 4 * width, deviation, "blocks.%d.up", i);
    block->down = gt_model_linear(all, 4 * width, width, branch_deviation, "blocks.%d.down", i);
  }
  model->norm = gt_model_layer_norm(all, width, "norm");
  for (int stage = 0; stage < model->stages; stage++)
    model->streams[stage] = gt_model_site(all, "stages.%d.stream", stage);
  model->output = gt_model_site(all, "output.weight");
}

gpt gpt_declare(gpt_config config, gpt_plan plan) {
  gpt model = {.config = config};
  if (config.layers > GPT_MOST_LAYERS || plan.pp > GPT_MOST_STAGES) {
    gt_fail("a GPT has at most %d layers and %d stages. Raise GPT_MOST_LAYERS or GPT_MOST_STAGES",
            GPT_MOST_LAYERS, GPT_MOST_STAGES);
    return model;
  }
  gpt_plan_meshes(&model, plan);
  model.parameters = gt_model_create(model.meshes[0]);
  declare_parameters(&model);
  gpt_plan_apply(&model, plan);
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

static gt_tensor linear(gt_tensor x, gt_layer layer) {
  return gt_linear(x, layer.weight, layer.bias);
}

static gt_tensor dropout(const pass *p, gt_tensor x) {
  return p->dropout > 0 ? gt_dropout(x, p->dropout) : x;
}

static gt_tensor attend(const pass *p, gt_tensor qkv) {
  const gpt_config *config = &p->model->config;
  return gt_attention(qkv, GT_NONE, GT_NONE,
                      GT_OPTIONS(gt_attention_options, .query_layout = GT_B_M_H3K,
                                 .head_size = config->width / config->heads,
                                 .mask = GT_CAUSAL_FROM_TOP_LEFT, .dropout = p->dropout,
                                 .query_seq_start = p->starts));
}

/* Appends the new keys and values to the cache, and attends to as much of it as is filled. */
static gt_tensor attend_to_cache(const pass *p, gt_tensor qkv, gt_tensor cache) {
  const gpt_config *config = &p->model->config;
  const int64_t head_size = config->width / config->heads;
  const int64_t tokens = gt_size(qkv, 1);
  const int64_t before = p->cache->length;

  gt_tensor heads = gt_reshape(qkv, GT_SHAPE(1, tokens, config->heads, 3 * head_size));
  gt_tensor query = gt_slice(heads, 3, 0, head_size, 1);
  gt_tensor key_value = gt_slice(heads, 3, head_size, INT64_MAX, 1);
  gt_write(cache, (int64_t[]){0, before, 0}, gt_reshape(key_value, GT_SHAPE(1, tokens, -1)));
  gt_tensor filled = gt_full(GT_SHAPE(1), (double)(before + tokens), GT_I32,
                             gt_layout_broadcast(gt_layout_of(cache).placement));
  return gt_attention(query, cache, GT_NONE,
                      GT_OPTIONS(gt_attention_options, .key_layout = GT_B_M_H2K,
                                 .output_layout = GT_B_M_HK, .mask = GT_CAUSAL_FROM_BOTTOM_RIGHT,
                                 .key_seq_len = filled));
}

static gt_tensor attention(const pass *p, int layer, gt_tensor x) {
  const gpt_block *block = &p->model->blocks[layer];
  gt_scope scope = gt_scope_begin();
  gt_tensor qkv = linear(x, block->qkv);
  gt_tensor heads = p->cache ? attend_to_cache(p, qkv, p->cache->layers[layer]) : attend(p, qkv);
  return gt_scope_return(scope, dropout(p, linear(heads, block->proj)));
}

static gt_tensor feed_forward(const pass *p, int layer, gt_tensor x) {
  const gpt_block *block = &p->model->blocks[layer];
  gt_scope scope = gt_scope_begin();
  x = gt_linear_activation(x, block->up.weight, block->up.bias, GT_ACTIVATION_GELU_TANH);
  return gt_scope_return(scope, dropout(p, linear(x, block->down)));
}

static gt_tensor embed(const pass *p, gt_tensor ids) {
  const int64_t first = p->cache ? p->cache->length : 0;
  gt_scope scope = gt_scope_begin();
  gt_tensor tokens = gt_embedding(p->model->tokens, ids);
  gt_tensor positions = gt_slice(p->model->positions, 0, first, first + gt_size(ids, 1), 1);
  return gt_scope_return(scope, dropout(p, gt_add(tokens, positions)));
}

/* Adds the branch to the stream and gives the stream's norm. Backward has no use for the branch. */
static gt_tensor add_and_norm(gt_tensor *stream, gt_tensor branch, gt_layer norm) {
  gt_tensor normalised = gt_add_layer_norm(stream, branch, norm.weight, norm.bias, NULL);
  gt_release(branch);
  return normalised;
}

/* The first stage takes ids [rows, tokens], and the last gives features [rows, tokens, width]. */
static gt_tensor transform(const pass *p, int stage, gt_tensor input) {
  const gpt *model = p->model;
  gt_scope scope = gt_scope_begin();
  gt_tensor stream = gt_site_apply(model->streams[stage], stage == 0 ? embed(p, input) : input);
  gt_tensor branch = GT_NONE;
  for (int i = gpt_first_layer(model, stage); i < gpt_first_layer(model, stage + 1); i++) {
    branch = attention(p, i, add_and_norm(&stream, branch, model->blocks[i].norm1));
    branch = feed_forward(p, i, add_and_norm(&stream, branch, model->blocks[i].norm2));
  }
  if (stage == model->stages - 1)
    return gt_scope_return(scope, add_and_norm(&stream, branch, model->norm));
  return gt_scope_return(scope, gt_is_null(branch) ? stream : gt_add(stream, branch));
}

/* The table of token embeddings is also the output layer. */
static gt_tensor output_weight(const gpt *model) {
  return gt_site_apply(model->output, model->tokens);
}

gt_tensor gpt_stage(const gpt *model, int stage, gt_tensor stream, const gpt_batch *batch,
                    double dropout) {
  const pass p = {model, .dropout = dropout, .starts = batch->starts[stage]};
  gt_scope scope = gt_scope_begin();
  gt_tensor x = transform(&p, stage, stage == 0 ? batch->ids : stream);
  if (stage == model->stages - 1)
    x = gt_linear_cross_entropy(x, output_weight(model), batch->targets, NULL);
  return gt_scope_return(scope, x);
}

gt_tensor gpt_loss(const gpt *model, const gpt_batch *batch, double dropout) {
  gt_scope scope = gt_scope_begin();
  gt_tensor x = GT_NONE;
  for (int stage = 0; stage < model->stages; stage++)
    x = gpt_stage(model, stage, x, batch, dropout);
  return gt_scope_return(scope, x);
}

gpt_cache gpt_cache_create(const gpt *model) {
  gpt_cache cache = {.length = 0};
  gt_shape shape = GT_SHAPE(1, model->config.context, 2 * model->config.width);
  gt_dtype dtype = gt_autocast_dtype(gt_placement_device(model->meshes[0]));
  for (int stage = 0; stage < model->stages; stage++)
    for (int i = gpt_first_layer(model, stage); i < gpt_first_layer(model, stage + 1); i++)
      cache.layers[i] = gt_zeros(shape, dtype, gpt_cache_layout(model, stage));
  return cache;
}

gt_tensor gpt_next_logits(const gpt *model, gt_tensor ids, gpt_cache *cache) {
  gt_scope scope = gt_scope_begin();
  gt_tensor x = ids;
  for (int stage = 0; stage < model->stages; stage++)
    x = transform(&(pass){model, .cache = cache}, stage, x);
  if (cache)
    cache->length += gt_size(ids, 1);
  gt_tensor last = gt_reshape(gt_slice(x, 1, -1, INT64_MAX, 1), GT_SHAPE(1, -1));
  return gt_scope_return(scope, gt_linear(last, output_weight(model), GT_NONE));
}
