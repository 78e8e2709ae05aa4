/* The forward pass is written for whole tensors. Only plan.c knows of ranks and layouts. */
#include "examples/gpt/model.h"

#include "examples/common/allocate.h"

#include <math.h>

typedef struct pass {
  const gpt *model;
  double dropout;
  gt_tensor starts;
  gpt_cache *cache;
  gt_tensor *balance; /* a retained sum, which layers of experts add to if gradients are on */
} pass;

void begin_autocast(const gpt *model, gt_dtype dtype) {
  gt_device device = gt_placement_device(model->meshes[0]);
  if (dtype)
    gt_autocast_begin(device, dtype);
  else
    gt_autocast_begin_disabled(device);
}

static gt_tensor linear(gt_tensor x, gt_layer layer) {
  return gt_linear(x, layer.weight, layer.bias);
}

static gt_tensor dropout(const pass *p, gt_tensor x) {
  return p->dropout > 0 ? gt_dropout(x, p->dropout) : x;
}

static int64_t head_size(const gpt *model) {
  return model->config.head_size;
}

static int64_t first_position(const pass *p) {
  return p->cache ? p->cache->length : 0;
}

static gt_tensor attend(const pass *p, gt_attention_layout layout, gt_tensor query, gt_tensor key,
                        gt_tensor value) {
  return gt_attention(query, key, value,
                      GT_OPTIONS(gt_attention_options, .query_layout = layout,
                                 .output_layout = GT_B_M_HK, .head_size = head_size(p->model),
                                 .mask = GT_CAUSAL_FROM_TOP_LEFT, .dropout = p->dropout,
                                 .query_seq_start = p->starts));
}

/* Appends the new keys and values [1, tokens, heads, 2 head_size] to the cache, and attends to as
 * much of it as is filled. */
static gt_tensor attend_to_cache(const pass *p, int layer, gt_tensor query, gt_tensor key_value) {
  gt_tensor cache = p->cache->layers[layer];
  const int64_t tokens = gt_size(query, 1);
  const int64_t before = p->cache->length;
  gt_write(cache, (int64_t[]){0, before, 0}, gt_reshape(key_value, GT_SHAPE(1, tokens, -1)));
  gt_tensor filled = gt_full(GT_SHAPE(1), (double)(before + tokens), GT_I32,
                             gt_layout_broadcast(gt_layout_of(cache).placement));
  return gt_attention(query, cache, GT_NONE,
                      GT_OPTIONS(gt_attention_options, .key_layout = GT_B_M_H2K,
                                 .output_layout = GT_B_M_HK, .mask = GT_CAUSAL_FROM_BOTTOM_RIGHT,
                                 .key_seq_len = filled));
}

static gt_tensor by_heads(gt_tensor x, int64_t size) {
  return gt_reshape(x, GT_SHAPE(gt_size(x, 0), gt_size(x, 1), -1, size));
}

static gt_tensor gpt2_heads(const pass *p, int layer, gt_tensor x) {
  const int64_t size = head_size(p->model);
  gt_tensor qkv = linear(x, p->model->blocks[layer].qkv);
  if (!p->cache)
    return attend(p, GT_B_M_H3K, qkv, GT_NONE, GT_NONE);
  qkv = by_heads(qkv, 3 * size);
  gt_tensor query = gt_slice(qkv, 3, 0, size, 1);
  return attend_to_cache(p, layer, query, gt_slice(qkv, 3, size, INT64_MAX, 1));
}

static gt_tensor rotary_frequencies(const gpt_config *config, gt_layout layout) {
  const gpt_stretch *s = &config->stretch;
  const double size = (double)config->head_size;
  gt_tensor plain = gt_exp(
      gt_mul(gt_arange(0, size, 2, GT_F32, layout), gt_scalar(-log(config->rotary_base) / size)));
  if (s->factor == 0)
    return plain;
  gt_tensor turns = gt_mul(plain, gt_scalar(s->context / (2 * M_PI)));
  gt_tensor ramp =
      gt_div(gt_sub(turns, gt_scalar(s->few_turns)), gt_scalar(s->many_turns - s->few_turns));
  gt_tensor kept = gt_minimum(gt_maximum(ramp, gt_scalar(0)), gt_scalar(1));
  return gt_mul(plain,
                gt_add(gt_mul(kept, gt_scalar(1 - 1 / s->factor)), gt_scalar(1 / s->factor)));
}

#define NORM_OPTIONS(model) GT_OPTIONS(gt_norm_options, .epsilon = (model)->config.epsilon)

static gt_tensor llama_heads(const pass *p, int layer, gt_tensor x) {
  const gpt_block *block = &p->model->blocks[layer];
  const int64_t size = head_size(p->model);
  const double first = (double)first_position(p);
  const gt_layout whole = gt_layout_broadcast(gt_layout_of(x).placement);
  gt_tensor frequencies = rotary_frequencies(&p->model->config, whole);
  gt_tensor positions =
      gt_unsqueeze(gt_arange(first, first + (double)gt_size(x, 1), 1, GT_F32, whole), 1);
  gt_tensor query = by_heads(linear(x, block->q), size);
  gt_tensor key = by_heads(linear(x, block->k), size);
  gt_tensor value = by_heads(linear(x, block->v), size);
  if (p->model->config.norms_heads) {
    query = gt_rms_norm(query, block->q_norm.weight, NORM_OPTIONS(p->model));
    key = gt_rms_norm(key, block->k_norm.weight, NORM_OPTIONS(p->model));
  }
  query = gt_rotary_embedding(query, frequencies, positions, GT_ROTARY_HALVES);
  key = gt_rotary_embedding(key, frequencies, positions, GT_ROTARY_HALVES);
  if (!p->cache)
    return attend(p, GT_BMHK, query, key, value);
  return attend_to_cache(p, layer, query, gt_concat((gt_tensor[]){key, value}, 2, 3));
}

static gt_tensor attention(const pass *p, int layer, gt_tensor x) {
  gt_scope scope = gt_scope_begin();
  gt_tensor heads = (p->model->config.is_llama ? llama_heads : gpt2_heads)(p, layer, x);
  return gt_scope_return(scope, dropout(p, linear(heads, p->model->blocks[layer].proj)));
}

/* Under FP8, a layer whose results are logits stays in bf16. This lasts until gt_autocast_end. */
static void spare_from_fp8(const gpt *model) {
  const gt_device device = gt_placement_device(model->meshes[0]);
  begin_autocast(model, gt_autocast_dtype(device));
}

/* Takes over the term, which is retained. */
static void add_balance(gt_tensor *sum, gt_tensor term) {
  const gt_tensor before = *sum;
  *sum = gt_is_null(before) ? term : gt_retain(gt_add(before, term));
  if (!gt_is_null(before)) {
    gt_release(before);
    gt_release(term);
  }
}

static gt_tensor mix_experts(const pass *p, const gpt_block *block, gt_tensor x) {
  spare_from_fp8(p->model);
  gt_tensor logits = gt_cast(gt_linear(x, block->router, GT_NONE), GT_F32);
  gt_autocast_end();
  gt_tensor choices = GT_NONE;
  gt_tensor weights = gt_softmax(gt_topk(logits, p->model->config.chosen, -1, true, &choices), -1);
  if (p->balance && gt_requires_grad(logits))
    add_balance(p->balance, gt_retain(gt_load_balancing_loss(gt_softmax(logits, -1), choices)));
  return gt_mixture_of_experts(x, choices, weights, block->experts_gate_up, block->experts_down,
                               NULL);
}

static gt_tensor feed_forward(const pass *p, int layer, gt_tensor x) {
  const gpt_block *block = &p->model->blocks[layer];
  gt_scope scope = gt_scope_begin();
  if (p->model->config.experts)
    return gt_scope_return(scope, dropout(p, mix_experts(p, block, x)));
  if (p->model->config.is_llama) {
    gt_tensor gate = linear(x, block->gate);
    gt_tensor up = linear(x, block->up);
    x = gt_mul(gt_silu(gate), up);
  } else {
    x = gt_linear_activation(x, block->up.weight, block->up.bias, GT_ACTIVATION_GELU_TANH);
  }
  return gt_scope_return(scope, dropout(p, linear(x, block->down)));
}

static gt_tensor embed(const pass *p, gt_tensor ids) {
  const int64_t first = first_position(p);
  gt_scope scope = gt_scope_begin();
  gt_tensor x = gt_embedding(p->model->tokens, ids);
  if (!p->model->config.is_llama)
    x = gt_add(x, gt_slice(p->model->positions, 0, first, first + gt_size(ids, 1), 1));
  return gt_scope_return(scope, dropout(p, x));
}

/* Adds the branch to the stream and gives the stream's norm. Backward has no use for the branch. */
static gt_tensor add_and_norm(const pass *p, gt_tensor *stream, gt_tensor branch, gt_layer norm) {
  gt_tensor normalised = p->model->config.is_llama
                             ? gt_add_rms_norm(stream, branch, norm.weight, NORM_OPTIONS(p->model))
                             : gt_add_layer_norm(stream, branch, norm.weight, norm.bias, NULL);
  gt_release(branch);
  return normalised;
}

/* Takes a branch that has yet to be added to the stream, or GT_NONE, and gives the next. Under --sp
 * backward keeps a norm as it was gathered, so its shard is released. */
static gt_tensor run_block(const pass *p, int layer, gt_tensor *stream, gt_tensor branch) {
  const gpt_block *block = &p->model->blocks[layer];
  gt_tensor normalised = add_and_norm(p, stream, branch, block->norm1);
  branch = attention(p, layer, normalised);
  gt_release(normalised);
  normalised = add_and_norm(p, stream, branch, block->norm2);
  branch = feed_forward(p, layer, normalised);
  gt_release(normalised);
  return branch;
}

typedef struct block_call {
  pass pass;
  int stage, layer;
  gt_tensor *balance; /* where the first run leaves the block's own */
} block_call;

static gt_tensor whole_block(const gt_tensor *inputs, void *context) {
  block_call *call = context;
  gt_tensor stream = inputs[0];
  gt_tensor balance = GT_NONE;
  pass p = call->pass;
  p.starts = inputs[1];
  p.balance = &balance;
  gt_tensor branch = run_block(&p, call->layer, &stream, GT_NONE);
  if (call->balance)
    *call->balance = balance;
  else
    gt_release(balance);
  call->balance = NULL;
  return gt_add(stream, gt_site_apply(call->pass.model->streams[call->stage], branch));
}

/* Only the stream that enters the block is kept. */
static gt_tensor recomputed_block(const pass *p, int stage, int layer, gt_tensor stream) {
  block_call *call = allocate(1, sizeof *call, "--recompute");
  gt_tensor balance = GT_NONE;
  *call = (block_call){*p, stage, layer, &balance};
  stream = gt_recompute_with(whole_block, (gt_tensor[]){stream, p->starts}, 2,
                             GT_OPTIONS(gt_recompute_options, .context = call, .release = free,
                                        .keep_products = p->model->plan.keep_products));
  if (p->balance && !gt_is_null(balance))
    add_balance(p->balance, balance);
  else
    gt_release(balance);
  return stream;
}

/* Under bf16, a Llama's stream has that dtype too, which halves what the norms keep. */
static gt_tensor start_stream(const pass *p, gt_tensor ids) {
  const gpt *model = p->model;
  const gt_dtype low = gt_autocast_dtype(gt_placement_device(model->meshes[0]));
  gt_scope scope = gt_scope_begin();
  gt_tensor stream = gt_site_apply(model->streams[0], embed(p, ids));
  return gt_scope_return(scope,
                         model->config.is_llama && low == GT_BF16 ? gt_cast(stream, low) : stream);
}

/* The first stage takes ids [rows, tokens], and the last gives features [rows, tokens, width]. */
static gt_tensor transform(const pass *p, int stage, gt_tensor input) {
  const gpt *model = p->model;
  gt_scope scope = gt_scope_begin();
  gt_tensor stream = stage ? gt_site_apply(model->streams[stage], input) : start_stream(p, input);
  gt_tensor branch = GT_NONE;
  for (int i = gpt_first_layer(model, stage); i < gpt_first_layer(model, stage + 1); i++) {
    if (model->plan.recompute)
      stream = recomputed_block(p, stage, i, stream);
    else
      branch = run_block(p, i, &stream, branch);
  }
  if (stage == model->stages - 1)
    return gt_scope_return(scope, add_and_norm(p, &stream, branch, model->norm));
  if (!gt_is_null(branch))
    stream = gt_add(stream, gt_site_apply(model->streams[stage], branch));
  return gt_scope_return(scope, stream);
}

static gt_tensor output_weight(const gpt *model) {
  return model->config.is_tied ? gt_site_apply(model->output, model->tokens) : model->head;
}

static gt_tensor loss_of(const gpt *model, gpt_carry last, gt_tensor targets) {
  const double weight = model->config.balance / (double)model->config.layers;
  gt_scope scope = gt_scope_begin();
  spare_from_fp8(model);
  gt_tensor loss = gt_linear_cross_entropy(last.stream, output_weight(model), targets, NULL);
  gt_autocast_end();
  gt_release(last.stream);
  if (!gt_is_null(last.balance))
    loss = gt_add(loss, gt_mul(last.balance, gt_scalar(weight)));
  return gt_scope_return(scope, loss);
}

gpt_carry gpt_stage(const gpt *model, int stage, gpt_carry carry, const gpt_batch *batch,
                    double dropout) {
  gt_tensor own = GT_NONE;
  const pass p = {model, dropout, batch->starts[stage], .balance = &own};
  carry.stream = transform(&p, stage, stage == 0 ? batch->ids : carry.stream);
  if (!gt_is_null(own))
    carry.balance = gt_add(own, gt_is_null(carry.balance) ? gt_scalar(0) : carry.balance);
  gt_release(own);
  return stage < model->stages - 1 ? carry : (gpt_carry){loss_of(model, carry, batch->targets)};
}

gt_tensor gpt_loss(const gpt *model, const gpt_batch *batch, double dropout) {
  gt_scope scope = gt_scope_begin();
  gpt_carry carry = {GT_NONE};
  for (int stage = 0; stage < model->stages; stage++) {
    if (!gt_is_null(carry.balance))
      carry.balance = gt_to_global(carry.balance, gt_layout_broadcast(model->meshes[stage]));
    carry = gpt_stage(model, stage, carry, batch, dropout);
  }
  return gt_scope_return(scope, carry.stream);
}

gpt_cache gpt_cache_create(const gpt *model) {
  gpt_cache cache = {.length = 0};
  const gpt_config *config = &model->config;
  const int64_t heads = config->is_llama ? config->key_heads : config->heads;
  gt_shape shape = GT_SHAPE(1, config->context, 2 * heads * head_size(model));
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
