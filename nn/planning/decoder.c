#include "nn/planning/decoder.h"

#include "runtime/error.h"

#include <stdlib.h>

/* The order in which splits nest. A mesh leaves out those of the first three that have one rank. */
enum { CONTEXT, TENSOR, EXPERT, DATA, AXES };

typedef struct splits {
  gt_sbp along[AXES];
} splits;

static const splits WHOLE = {{GT_B, GT_B, GT_B, GT_B}};
static const splits BY_OUTPUTS = {{GT_B, GT_S(0), GT_B, GT_B}};
static const splits BY_INPUTS = {{GT_B, GT_S(1), GT_B, GT_B}};
static const splits BY_EXPERT = {{GT_B, GT_S(2), GT_S(0), GT_B}};
static const splits BATCH = {{GT_S(1), GT_B, GT_S(0), GT_S(0)}};
static const splits STREAM = {{GT_S(1), GT_S(1), GT_S(0), GT_S(0)}};

static int ranks_along(const gt_parallelism *layout, int axis) {
  return (int[]){layout->cp, layout->tp, layout->ep, layout->dp / layout->ep}[axis];
}

static bool has_axis(const gt_parallelism *layout, int axis) {
  return axis == DATA || ranks_along(layout, axis) > 1;
}

/* The ranks that talk the most are the nearest: tensor-parallel ones are adjacent. */
static gt_placement mesh_of(const gt_parallelism *layout, int stage) {
  const int size = layout->cp * layout->tp * layout->dp;
  const int strides[AXES] = {layout->tp, 1, layout->tp * layout->cp,
                             layout->tp * layout->cp * layout->ep};
  int *ranks = checked_calloc((size_t)size, sizeof *ranks);
  for (int member = 0; member < size; member++) {
    ranks[member] = stage * size;
    for (int axis = DATA, rest = member; axis >= 0; rest /= ranks_along(layout, axis--))
      ranks[member] += rest % ranks_along(layout, axis) * strides[axis];
  }
  gt_shape shape = {0};
  for (int axis = 0; axis < AXES; axis++)
    if (has_axis(layout, axis))
      shape.dims[shape.ndim++] = ranks_along(layout, axis);
  gt_placement mesh = gt_placement_create(GT_CUDA, shape, ranks);
  free(ranks);
  return mesh;
}

static gt_layout laid_on(gt_placement mesh, const gt_parallelism *layout, splits wanted) {
  gt_layout result = {mesh};
  for (int axis = 0, used = 0; axis < AXES; axis++)
    if (has_axis(layout, axis))
      result.sbp[used++] = wanted.along[axis];
  return result;
}

static gt_layout on(const decoder *d, splits wanted) {
  return laid_on(d->mesh, d->layout, wanted);
}

/* ZeRO shards over every axis but the tensor-parallel one. */
static gt_tensor parameter(decoder *d, gt_shape shape, splits wanted) {
  gt_dims axes = {0};
  for (int axis = 0, used = 0; axis < AXES; used += has_axis(d->layout, axis++))
    if (has_axis(d->layout, axis) && axis != TENSOR)
      axes.dims[axes.ndim++] = used;
  gt_tensor value = gt_zeros(shape, GT_F32, on(d, wanted));
  gt_tensor made =
      gt_sharded_parameter(value, on(d, wanted),
                           GT_OPTIONS(gt_sharding_options, .level = (gt_sharding)d->layout->zero,
                                      .axes = axes, .keep_gathered = d->layout->keep_gathered,
                                      .keep_gradients = d->layout->keep_gradients));
  gt_release(value);
  if (d->job->model.is_frozen && shape.ndim > 1)
    gt_set_requires_grad(made, false);
  return d->parameters[d->parameter_count++] = made;
}

static gt_layer layer(decoder *d, gt_shape shape, splits wanted) {
  gt_layer made = {parameter(d, shape, wanted)};
  if (d->job->model.is_classic)
    made.bias =
        parameter(d, GT_SHAPE(shape.dims[0]), wanted.along[TENSOR] == GT_S(0) ? wanted : WHOLE);
  return made;
}

static void build_feed_forward(decoder *d, decoder_block *block) {
  const gt_transformer *m = &d->job->model;
  if (m->experts) {
    block->router = layer(d, GT_SHAPE(m->experts, m->width), WHOLE);
    block->up.weight = parameter(d, GT_SHAPE(m->experts, 2, m->hidden, m->width), BY_EXPERT);
    block->down.weight = parameter(d, GT_SHAPE(m->experts, m->width, m->hidden), BY_EXPERT);
    return;
  }
  if (!m->is_classic)
    block->gate = layer(d, GT_SHAPE(m->hidden, m->width), BY_OUTPUTS);
  block->up = layer(d, GT_SHAPE(m->hidden, m->width), BY_OUTPUTS);
  block->down = layer(d, GT_SHAPE(m->width, m->hidden), BY_INPUTS);
}

void decoder_build(decoder *d) {
  const gt_transformer *m = &d->job->model;
  const gt_shape table = GT_SHAPE(m->vocabulary, m->width);
  const int64_t queries = m->heads * m->head_size;
  const int64_t keys = m->key_heads * m->head_size;
  d->mesh = mesh_of(d->layout, 0);
  if (d->ends & EMBEDDING)
    d->tokens = parameter(d, table, BY_OUTPUTS);
  for (decoder_block *block = d->blocks; block < d->blocks + d->layers; block++) {
    block->owner = d;
    block->norm1 = layer(d, GT_SHAPE(m->width), WHOLE);
    block->q = layer(d, GT_SHAPE(queries, m->width), BY_OUTPUTS);
    block->k = layer(d, GT_SHAPE(keys, m->width), BY_OUTPUTS);
    block->v = layer(d, GT_SHAPE(keys, m->width), BY_OUTPUTS);
    block->proj = layer(d, GT_SHAPE(m->width, queries), BY_INPUTS);
    block->norm2 = layer(d, GT_SHAPE(m->width), WHOLE);
    build_feed_forward(d, block);
  }
  if (d->ends & HEAD) {
    d->norm = layer(d, GT_SHAPE(m->width), WHOLE);
    d->head = m->is_tied && d->ends == BOTH_ENDS ? d->tokens : parameter(d, table, BY_OUTPUTS);
  }
  gt_set_gather_order(d->parameters, d->parameter_count);
}

static gt_tensor stream_on(gt_placement mesh, const training_job *job,
                           const gt_parallelism *layout) {
  return gt_zeros(GT_SHAPE(micro_batch_rows(job, layout), job->options.context, job->model.width),
                  GT_F32, laid_on(mesh, layout, STREAM));
}

gt_tensor decoder_stream(const training_job *job, const gt_parallelism *layout, int stage) {
  return stream_on(mesh_of(layout, stage), job, layout);
}

static gt_tensor linear(gt_tensor x, gt_layer weights) {
  return gt_linear(x, weights.weight, weights.bias);
}

static gt_tensor norm(const decoder *d, gt_tensor x, gt_layer weights) {
  return d->job->model.is_classic ? gt_layer_norm(x, weights.weight, weights.bias, NULL)
                                  : gt_rms_norm(x, weights.weight, NULL);
}

static gt_tensor heads_of(const decoder *d, gt_tensor x, gt_layer weights, bool rotates) {
  const int64_t size = d->job->model.head_size;
  const int64_t context = d->job->options.context;
  x = gt_reshape(linear(x, weights), GT_SHAPE(gt_size(x, 0), context, -1, size));
  if (!rotates || d->job->model.is_classic)
    return x;
  return gt_rotary_embedding(x, gt_zeros(GT_SHAPE(size / 2), GT_F32, on(d, WHOLE)),
                             gt_zeros(GT_SHAPE(context, 1), GT_F32, on(d, WHOLE)),
                             GT_ROTARY_HALVES);
}

static gt_tensor attention(const decoder_block *block, gt_tensor x) {
  const decoder *d = block->owner;
  x = norm(d, x, block->norm1);
  const gt_tensor q = heads_of(d, x, block->q, true);
  const gt_tensor k = heads_of(d, x, block->k, true);
  const gt_tensor v = heads_of(d, x, block->v, false);
  return linear(gt_attention(q, k, v,
                             GT_OPTIONS(gt_attention_options, .output_layout = GT_B_M_HK,
                                        .mask = GT_CAUSAL_FROM_TOP_LEFT)),
                block->proj);
}

static gt_tensor experts(const decoder_block *block, gt_tensor x) {
  gt_tensor choices = GT_NONE;
  const gt_tensor weights = gt_topk(gt_softmax(linear(x, block->router), -1),
                                    block->owner->job->model.experts_per_token, -1, true, &choices);
  return gt_mixture_of_experts(x, choices, weights, block->up.weight, block->down.weight, NULL);
}

static gt_tensor feed_forward(const decoder_block *block, gt_tensor x) {
  x = norm(block->owner, x, block->norm2);
  if (block->owner->job->model.experts)
    return experts(block, x);
  if (block->owner->job->model.is_classic)
    return linear(gt_gelu_tanh(linear(x, block->up)), block->down);
  const gt_tensor gate = gt_silu(linear(x, block->gate));
  return linear(gt_mul(gate, linear(x, block->up)), block->down);
}

static gt_tensor with_branch(const decoder_block *block, gt_tensor x,
                             gt_tensor (*branch)(const decoder_block *block, gt_tensor x)) {
  gt_scope scope = gt_scope_begin();
  const gt_tensor added = gt_scope_return(scope, branch(block, x));
  scope = gt_scope_begin();
  const gt_tensor sum = gt_add(x, gt_to_global(added, on(block->owner, STREAM)));
  gt_release(added);
  return gt_scope_return(scope, sum);
}

static gt_tensor run_block(const gt_tensor *inputs, void *block) {
  gt_scope scope = gt_scope_begin();
  return gt_scope_return(
      scope, with_branch(block, with_branch(block, inputs[0], attention), feed_forward));
}

static gt_tensor token_numbers(const decoder *d) {
  return gt_zeros(GT_SHAPE(micro_batch_rows(d->job, d->layout), d->job->options.context), GT_I64,
                  on(d, BATCH));
}

static gt_tensor first_stream(const decoder *d) {
  gt_scope scope = gt_scope_begin();
  const gt_tensor x = d->ends & EMBEDDING
                          ? gt_to_global(gt_embedding(d->tokens, token_numbers(d)), on(d, STREAM))
                          : stream_on(d->mesh, d->job, d->layout);
  if (!(d->ends & EMBEDDING))
    gt_set_requires_grad(x, true);
  return gt_scope_return(scope, x);
}

gt_tensor decoder_forward(decoder *d) {
  const gt_recomputation recompute = d->layout->recompute;
  gt_scope scope = gt_scope_begin();
  gt_tensor x = first_stream(d);
  for (int i = 0; i < d->layers; i++) {
    const gt_tensor input = x;
    if (i == d->layers - 1)
      gt_add_hook(input, d->at_turn, GT_OPTIONS(gt_hook_options, .context = d->context));
    x = recompute ? gt_recompute_with(
                        run_block, &input, 1,
                        GT_OPTIONS(gt_recompute_options, .context = &d->blocks[i],
                                   .keep_products = recompute == GT_RECOMPUTE_KEEPING_PRODUCTS))
                  : run_block(&input, &d->blocks[i]);
    gt_release(input);
  }
  if (d->ends & HEAD)
    x = gt_cross_entropy(gt_linear(norm(d, x, d->norm), d->head, GT_NONE), token_numbers(d), NULL);
  return gt_scope_return(scope, x);
}
