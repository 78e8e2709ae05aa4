#include "examples/gpt/plan.h"

#include "examples/common/allocate.h"
#include "examples/gpt/model.h"

#include <stdio.h>
#include <stdlib.h>

/* ZeRO's axis is the last, which makes each of its gathers one all-gather. */
enum { TENSOR_AXIS, DATA_AXIS };

/* Tensor parallelism talks the most, so its ranks are adjacent, and share a host if any do. */
void gpt_plan_meshes(gpt *model, gpt_plan plan) {
  const int tp = plan.tp ? plan.tp : 1;
  const int dp = plan.dp ? plan.dp : 1;
  int *ranks = allocate((int64_t)tp * dp, sizeof *ranks, "--dp");
  model->stages = plan.pp ? plan.pp : 1;
  for (int stage = 0; stage < model->stages; stage++) {
    for (int t = 0; t < tp; t++)
      for (int d = 0; d < dp; d++)
        ranks[t * dp + d] = (stage * dp + d) * tp + t;
    model->meshes[stage] = gt_placement_create(plan.device, GT_SHAPE(tp, dp), ranks);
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
static void place_block(const gpt *model, int layer, gt_placement mesh) {
  place(model, "blocks", layer, "*", GT_ON(mesh, GT_B, GT_B));
  place(model, "blocks", layer, "qkv.*", GT_ON(mesh, GT_S(0), GT_B));
  place(model, "blocks", layer, "proj.weight", GT_ON(mesh, GT_S(1), GT_B));
  place(model, "blocks", layer, "up.*", GT_ON(mesh, GT_S(0), GT_B));
  place(model, "blocks", layer, "down.weight", GT_ON(mesh, GT_S(1), GT_B));
}

void gpt_plan_apply(const gpt *model, gpt_plan plan) {
  for (int stage = 0; stage < model->stages; stage++) {
    gt_placement mesh = model->meshes[stage];
    place(model, "stages", stage, "stream", GT_ON(mesh, plan.sp ? GT_S(1) : GT_B, GT_S(0)));
    for (int i = gpt_first_layer(model, stage); i < gpt_first_layer(model, stage + 1); i++)
      place_block(model, i, mesh);
  }
  gt_layout last = gt_layout_broadcast(model->meshes[model->stages - 1]);
  gt_model_place(model->parameters, "norm.*", last);
  gt_model_place(model->parameters, "output.weight", last);
  gt_model_shard(model->parameters, "*", DATA_AXIS, plan.zero);
}

gt_layout gpt_batch_layout(const gpt *model, int stage) {
  return GT_ON(model->meshes[stage], GT_B, GT_S(0));
}

gt_layout gpt_cache_layout(const gpt *model, int stage) {
  return GT_ON(model->meshes[stage], GT_S(2), GT_S(0));
}
