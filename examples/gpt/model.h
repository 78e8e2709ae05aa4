/* GPT-2 on a mesh of [data-parallel, tensor-parallel] ranks. */
#ifndef EXAMPLES_GPT_MODEL_H
#define EXAMPLES_GPT_MODEL_H

#include <gestalt.h>

enum { GPT_MOST_LAYERS = 48 };

typedef struct gpt_config {
  int64_t vocabulary, context, width, heads, layers;
} gpt_config;

typedef struct gpt_block {
  gt_layer norm1, qkv, proj, norm2, up, down;
} gpt_block;

typedef struct gpt {
  gpt_config config;
  gt_placement mesh;
  gt_model *parameters;
  gt_tensor tokens, positions;
  gpt_block blocks[GPT_MOST_LAYERS];
  gt_layer norm;
} gpt;

/* The keys and values of the `length` tokens of one sequence that the model has read so far. */
typedef struct gpt_cache {
  gt_tensor layers[GPT_MOST_LAYERS];
  int64_t length;
} gpt_cache;

typedef struct gpt_batch {
  gt_tensor ids, targets; /* [rows, tokens] */
  gt_tensor starts;       /* optional, [rows, documents + 1]: each attends only to itself */
} gpt_batch;

gpt gpt_create(gpt_config config, gt_placement mesh);
void gpt_destroy(gpt *model);

/* The layout of a batch: its rows are split over the data-parallel ranks. */
gt_layout gpt_batch_layout(const gpt *model);

/* The mean cross entropy of the targets. */
gt_tensor gpt_loss(const gpt *model, gpt_batch batch, double dropout);

/* An empty cache, which the innermost scope owns. Its dtype is that of autocast, if that is on. */
gpt_cache gpt_cache_create(const gpt *model);

/* The logits [1, vocabulary] of what follows `ids` [1, tokens], which are B. With a cache, the ids
 * follow those in it, and join them. Gradients must then be off. */
gt_tensor gpt_next_logits(const gpt *model, gt_tensor ids, gpt_cache *cache);

#endif
