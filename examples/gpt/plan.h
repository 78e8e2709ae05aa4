/* The GPT's parallelism. */
#ifndef EXAMPLES_GPT_PLAN_H
#define EXAMPLES_GPT_PLAN_H

#include <gestalt.h>

enum { GPT_MOST_STAGES = 96 };

/* Each of `pp` stages is a mesh of [tp, dp] ranks. A 0 counts as 1. */
typedef struct gpt_plan {
  gt_device device;
  int dp, tp, pp;
  bool sp; /* the tensor-parallel ranks split the tokens of the residual stream */
  gt_sharding zero;
} gpt_plan;

struct gpt;

/* Sets the model's stages and their meshes. */
void gpt_plan_meshes(struct gpt *model, gpt_plan plan);
/* Gives layouts to its parameters and sites, once they are declared. */
void gpt_plan_apply(const struct gpt *model, gpt_plan plan);

/* Of a batch on a stage: its rows are split over the data-parallel ranks. */
gt_layout gpt_batch_layout(const struct gpt *model, int stage);
/* Of a layer's cached keys and values. */
gt_layout gpt_cache_layout(const struct gpt *model, int stage);

#endif
