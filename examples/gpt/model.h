/* GPT-2 or Llama, whose layers are dealt to one stage or more. */
#ifndef EXAMPLES_GPT_MODEL_H
#define EXAMPLES_GPT_MODEL_H

#include "examples/gpt/plan.h"

enum { GPT_MOST_LAYERS = 128 };

/* Llama 3.1's way to a longer context. A rotation that makes few turns over the `context` that the
 * model first had is slowed by `factor`, and one that makes many is left alone. */
typedef struct gpt_stretch {
  double factor, few_turns, many_turns, context;
} gpt_stretch;

typedef struct gpt_config {
  int64_t vocabulary, context, width, heads, layers;
  /* Llama has RMS norms, rotary positions, and no biases. Its query heads
   * share `key_heads`, and its feed-forward layer has `hidden` gated units. */
  bool is_llama;
  int64_t key_heads, hidden;
  int64_t head_size;           /* by default the width over the heads */
  double epsilon, rotary_base; /* 1e-5 and 500,000 */
  gpt_stretch stretch;         /* none */
  bool is_tied;     /* the table of tokens is also the output layer, as GPT-2's always is */
  bool norms_heads; /* each head's query and key have a norm, as in Qwen3 */
  /* With experts, each token goes to `chosen` gated layers of `hidden` units in place of the one
   * feed-forward layer. In training the loss gains `balance` times the layers' mean balancing loss.
   */
  int64_t experts, chosen;
  double balance;
} gpt_config;

typedef struct gpt_block {
  gt_layer norm1, qkv, proj, norm2, up, down;
  gt_layer q, k, v, q_norm, k_norm, gate; /* Llama's, which has no qkv */
  gt_tensor router, experts_gate_up, experts_down;
} gpt_block;

typedef struct gpt {
  gpt_config config;
  gpt_plan plan;
  int stages;
  gt_placement meshes[GPT_MOST_STAGES];
  gt_model *parameters;
  gt_tensor tokens, positions, head; /* a tied model has no head, and Llama no positions */
  gpt_block blocks[GPT_MOST_LAYERS];
  gt_layer norm;
  const gt_site *streams[GPT_MOST_STAGES], *output;
} gpt;

/* The keys and values of the `length` tokens of one sequence that the model has read so far. */
typedef struct gpt_cache {
  gt_tensor layers[GPT_MOST_LAYERS];
  int64_t length;
} gpt_cache;

/* Each tensor is on the stage that reads it, best in its gpt_batch_layout or gpt_rows_layout. */
typedef struct gpt_batch {
  gt_tensor ids, targets; /* [rows, tokens], for the first stage and the last */
  /* Optional, [rows, documents + 1]: each document attends only to itself. */
  gt_tensor starts[GPT_MOST_STAGES];
} gpt_batch;

/* gpt_declare leaves the parameters without values, for loading. */
gpt gpt_declare(gpt_config config, gpt_plan plan);
gpt gpt_create(gpt_config config, gpt_plan plan);
void gpt_destroy(gpt *model);

/* A stage has the layers from its first up to the next stage's, which may be none. */
int gpt_first_layer(const gpt *model, int stage);

/* Opens an autocast scope, until gt_autocast_end. GT_DTYPE_DEFAULT switches autocast off. */
void begin_autocast(const gpt *model, gt_dtype dtype);

/* What a stage gives to the next. */
typedef struct gpt_carry {
  gt_tensor stream;
  gt_tensor balance; /* the sum of the balancing losses so far, or GT_NONE */
} gpt_carry;

/* The last stage gives the loss in place of the stream: the mean cross entropy of the targets, and
 * if gradients are on, the balancing loss too. */
gpt_carry gpt_stage(const gpt *model, int stage, gpt_carry carry, const gpt_batch *batch,
                    double dropout);
/* Every stage in turn. */
gt_tensor gpt_loss(const gpt *model, const gpt_batch *batch, double dropout);

/* An empty cache, which the innermost scope owns. Its dtype is that of autocast, if that is on. */
gpt_cache gpt_cache_create(const gpt *model);

/* The logits [1, vocabulary] of what follows `ids` [1, tokens], which are on the first stage. With
 * a cache, the ids follow those in it, and join them. Gradients must then be off. */
gt_tensor gpt_next_logits(const gpt *model, gt_tensor ids, gpt_cache *cache);

#endif
