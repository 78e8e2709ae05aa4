#include "examples/gpt/plan.h"

#include "examples/common/allocate.h"
#include "examples/gpt/model.h"

#include <stdio.h>
#include <stdlib.h>

/* The kinds of parallelism, in the order of the mesh's axes. Splits nest in that order. So with
 * --sp a tensor-parallel rank has a part of its context's tokens, and with ZeRO a data-parallel
 * rank has a part of its weights' shard. The experts come last, so that
 * gathering their tokens is one all-gather. */
enum { CONTEXT, TENSOR, DATA, EXPERT, KINDS };

static bool has_axis(const gpt_plan *plan, int kind) {
  return kind == CONTEXT ? plan->cp > 1 : kind != EXPERT || plan->ep > 1;
}

static gt_layout layout_of(const gpt *model, int stage, const gt_sbp sbps[KINDS]) {
  gt_layout layout = {model->meshes[stage]};
  for (int kind = 0, axis = 0; kind < KINDS; kind++)
    if (has_axis(&model->plan, kind))
      layout.sbp[axis++] = sbps[kind];
  return layout;
}

/* For all but the experts, the ranks that split those are data-parallel too. */
static gt_layout on(const gpt *model, int stage, gt_sbp context, gt_sbp tensor, gt_sbp data) {
  return layout_of(model, stage, (gt_sbp[]){context, tensor, data, data});
}

/* Tensor parallelism talks the most, so its ranks are adjacent, and share a host if any do. Of the
 * data-parallel ranks, those that split the experts are the nearest. */
void gpt_plan_meshes(gpt *model) {
  const gpt_plan *plan = &model->plan;
  const int group = plan->cp * plan->tp;
  const int sizes[KINDS] = {plan->cp, plan->tp, plan->dp / plan->ep, plan->ep};
  gt_shape shape = {0};
  for (int kind = 0; kind < KINDS; kind++)
    if (has_axis(plan, kind))
      shape.dims[shape.ndim++] = sizes[kind];
  int *ranks = allocate((int64_t)group * plan->dp, sizeof *ranks, "--dp");
  model->stages = plan->pp * plan->virtual_stages;
  for (int stage = 0; stage < model->stages; stage++) {
    for (int g = 0; g < group; g++)
      for (int d = 0; d < plan->dp; d++)
        ranks[g * plan->dp + d] = (stage % plan->pp * plan->dp + d) * group + g;
    model->meshes[stage] = gt_placement_create(plan->device, shape, ranks);
  }
  free(ranks);
}

static void place(const gpt *model, const char *list, int index, const char *rest,
                  gt_layout layout) {
  char pattern[64];
  snprintf(pattern, sizeof pattern, "%s.%d.%s", list, index, rest);
  gt_model_place(model->parameters, pattern, layout);
}

/* Each branch splits the outputs of its first layer and the inputs of its second. So a rank has
 * some of the heads and hidden units, and the branch ends in a partial sum. */
static void place_block(const gpt *model, int layer, int stage) {
  const gt_layout outputs = on(model, stage, GT_B, GT_S(0), GT_B);
  const gt_layout inputs = on(model, stage, GT_B, GT_S(1), GT_B);
  place(model, "blocks", layer, "*", gt_layout_broadcast(model->meshes[stage]));
  place(model, "blocks", layer, model->config.is_llama ? "[qkv].*" : "qkv.*", outputs);
  place(model, "blocks", layer, "proj.weight", inputs);
  if (model->config.experts) {
    place(model, "blocks", layer, "experts.*",
          layout_of(model, stage, (gt_sbp[]){GT_B, GT_S(2), GT_B, GT_S(0)}));
    return;
  }
  if (model->config.is_llama)
    place(model, "blocks", layer, "gate.*", outputs);
  place(model, "blocks", layer, "up.*", outputs);
  place(model, "blocks", layer, "down.weight", inputs);
}

/* Llama's vocabulary is large, so the tensor-parallel ranks split it, and the logits with it. */
static void place_ends(const gpt *model) {
  const int last = model->stages - 1;
  gt_model_place(model->parameters, "norm.*", gt_layout_broadcast(model->meshes[last]));
  if (model->config.is_llama) {
    gt_model_place(model->parameters, "tokens.weight", on(model, 0, GT_B, GT_S(0), GT_B));
    gt_model_place(model->parameters, model->config.is_tied ? "output.weight" : "head.weight",
                   on(model, last, GT_B, GT_S(0), GT_B));
  } else {
    gt_model_place(model->parameters, "output.weight", gt_layout_broadcast(model->meshes[last]));
  }
}

/* The context-parallel ranks have the same weights, so ZeRO shards over them too. */
void gpt_plan_apply(const gpt *model) {
  const gpt_plan *plan = &model->plan;
  for (int stage = 0; stage < model->stages; stage++) {
    place(model, "stages", stage, "stream",
          on(model, stage, GT_S(1), plan->sp ? GT_S(1) : GT_B, GT_S(0)));
    for (int i = gpt_first_layer(model, stage); i < gpt_first_layer(model, stage + 1); i++)
      place_block(model, i, stage);
  }
  place_ends(model);
  gt_dims shared = {0};
  for (int kind = 0, axis = 0; kind < KINDS; axis += has_axis(plan, kind++))
    if (kind != TENSOR && has_axis(plan, kind))
      shared.dims[shared.ndim++] = axis;
  gt_model_shard_with(model->parameters, "*",
                      GT_OPTIONS(gt_sharding_options, .level = plan->zero, .axes = shared,
                                 .gradient_dtype = plan->gradient_dtype,
                                 .keep_gathered = plan->keep_gathered,
                                 .keep_gradients = plan->keep_gradients));
}

gt_schedule gpt_schedule(const gpt *model) {
  if (model->plan.zero_bubble)
    return GT_SCHEDULE_ZERO_BUBBLE;
  return model->plan.virtual_stages > 1 ? GT_SCHEDULE_INTERLEAVED : GT_SCHEDULE_1F1B;
}

gt_layout gpt_batch_layout(const gpt *model, int stage) {
  return on(model, stage, GT_S(1), GT_B, GT_S(0));
}

gt_layout gpt_rows_layout(const gpt *model, int stage) {
  return on(model, stage, GT_B, GT_B, GT_S(0));
}

gt_layout gpt_cache_layout(const gpt *model, int stage) {
  return on(model, stage, GT_B, GT_S(2), GT_S(0));
}
