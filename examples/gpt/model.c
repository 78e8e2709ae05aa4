/* The forward pass is written for whole tensors. Only place_parameters knows of parallelism. */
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
}

/* Each branch splits the outputs of its first layer and the inputs of its second. So a rank has
 * some of the heads and hidden units, and the branch ends in a partial sum. */
static void place_parameters(const gpt *model) {
  gt_layout by_output = GT_ON(model->mesh, GT_B, GT_S(0));
  gt_layout by_input = GT_ON(model->mesh, GT_B, GT_S(1));
  gt_model_place(model->parameters, "*.qkv.*", by_output);
  gt_model_place(model->parameters, "*.proj.weight", by_input);
  gt_model_place(model->parameters, "*.up.*", by_output);
  gt_model_place(model->parameters, "*.down.weight", by_input);
}

gpt gpt_create(gpt_config config, gt_placement mesh) {
  gpt model = {.config = config, .mesh = mesh};
  if (config.layers > GPT_MOST_LAYERS) {
    gt_fail("a GPT has at most %d layers. Raise GPT_MOST_LAYERS", GPT_MOST_LAYERS);
    return model;
  }
  model.parameters = gt_model_create(mesh);
  declare_parameters(&model);
  place_parameters(&model);
  gt_model_initialize(model.parameters);
  return model;
}

void gpt_destroy(gpt *model) {
  gt_model_destroy(model->parameters);
}

gt_layout gpt_batch_layout(const gpt *model) {
  return GT_ON(model->mesh, GT_S(0), GT_B);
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
  gt_tensor filled =
      gt_full(GT_SHAPE(1), (double)(before + tokens), GT_I32, gt_layout_broadcast(p->model->mesh));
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
  gt_tensor positions = gt_slice(p->model->positions, 0, first, first + gt_size(ids, 1), 1);
  gt_tensor tokens = gt_embedding(p->model->tokens, ids);
  return gt_scope_return(scope, dropout(p, gt_add(tokens, positions)));
}

/* Adds the branch to the stream and gives the stream's norm. Backward has no use for the branch. */
static gt_tensor add_and_norm(gt_tensor *stream, gt_tensor branch, gt_layer norm) {
  gt_tensor normalised = gt_add_layer_norm(stream, branch, norm.weight, norm.bias, NULL);
  gt_release(branch);
  return normalised;
}

/* From ids [rows, tokens] to features [rows, tokens, width]. */
static gt_tensor transform(const pass *p, gt_tensor ids) {
  gt_tensor stream = embed(p, ids);
  gt_tensor branch = GT_NONE;
  for (int i = 0; i < p->model->config.layers; i++) {
    const gpt_block *block = &p->model->blocks[i];
    branch = attention(p, i, add_and_norm(&stream, branch, block->norm1));
    branch = feed_forward(p, i, add_and_norm(&stream, branch, block->norm2));
  }
  return add_and_norm(&stream, branch, p->model->norm);
}

/* The table of token embeddings is also the output layer. */
gt_tensor gpt_loss(const gpt *model, gpt_batch batch, double dropout) {
  gt_scope scope = gt_scope_begin();
  gt_tensor x = transform(&(pass){model, .dropout = dropout, .starts = batch.starts}, batch.ids);
  return gt_scope_return(scope, gt_linear_cross_entropy(x, model->tokens, batch.targets, NULL));
}

gpt_cache gpt_cache_create(const gpt *model) {
  gpt_cache cache = {.length = 0};
  gt_shape shape = GT_SHAPE(1, model->config.context, 2 * model->config.width);
  gt_dtype dtype = gt_autocast_dtype(gt_placement_device(model->mesh));
  for (int i = 0; i < model->config.layers; i++)
    cache.layers[i] = gt_zeros(shape, dtype, GT_ON(model->mesh, GT_B, GT_S(2)));
  return cache;
}

gt_tensor gpt_next_logits(const gpt *model, gt_tensor ids, gpt_cache *cache) {
  gt_scope scope = gt_scope_begin();
  gt_tensor x = transform(&(pass){model, .cache = cache}, ids);
  if (cache)
    cache->length += gt_size(ids, 1);
  gt_tensor last = gt_reshape(gt_slice(x, 1, -1, INT64_MAX, 1), GT_SHAPE(1, -1));
  return gt_scope_return(scope, gt_linear(last, model->tokens, GT_NONE));
}
