/* The GPT's parallelism. */
#ifndef EXAMPLES_GPT_PLAN_H
#define EXAMPLES_GPT_PLAN_H

#include <gestalt.h>

enum { GPT_MOST_STAGES = 128 };

/* There are `pp` meshes of [tp, dp] ranks, or of [cp, tp, dp], and each has `virtual_stages`
 * stages. With `ep`, the last axis becomes two: [dp / ep, ep]. A 0 counts as 1. */
typedef struct gpt_plan {
  gt_device device;
  int dp, tp, pp;
  bool sp; /* the tensor-parallel ranks split the tokens of the residual stream */
  gt_sharding zero;
  int cp; /* ranks that split the tokens of every activation */
  int virtual_stages;
  bool zero_bubble;
  bool recompute, keep_products; /* of each block */
  gt_dtype gradient_dtype;       /* this and the next are ZeRO's options */
  bool keep_gathered, keep_gradients;
  int ep; /* data-parallel ranks that split the experts among them */
} gpt_plan;

struct gpt;

/* Sets the model's stages and their meshes, as its plan says. */
void gpt_plan_meshes(struct gpt *model);
/* Gives layouts to its parameters and sites, once they are declared. */
void gpt_plan_apply(const struct gpt *model);
gt_schedule gpt_schedule(const struct gpt *model);

/* Of a batch on a stage: the data-parallel ranks split its rows, and the context-parallel ranks its
 * tokens. */
gt_layout gpt_batch_layout(const struct gpt *model, int stage);
/* Of what describes whole rows. */
gt_layout gpt_rows_layout(const struct gpt *model, int stage);
/* Of a layer's cached keys and values. */
gt_layout gpt_cache_layout(const struct gpt *model, int stage);

#endif
