/* Predicting the time of a step, and choosing a layout by it. docs/planning.md explains both.
 *
 * A cluster is "h100", "h200", "a100", or the path of a JSON file such as `bench profile` writes.
 */
#ifndef GESTALT_PLANNING_H
#define GESTALT_PLANNING_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* A GPU's time, and the four parts that add up to it. */
typedef struct gt_prediction {
  double seconds;
  double compute_seconds;
  double communication_seconds; /* that kernels do not hide */
  double idle_seconds;          /* waiting for the other stages of a pipeline */
  double host_seconds;          /* waiting for the host's launches */
  int64_t tokens; /* the labels of cross entropies that need gradients, on all ranks */
} gt_prediction;

/* Local. The totals since a dry run with a cluster began. In any other job they are zeros.
 * @python planning.predict */
gt_prediction gt_predicted(void);

/* Local, on rank 0, in a process that was forked from the job. Turns that process into a dry run of
 * `ranks` GPUs for the rest of its life, which should end with _exit. So a program can try a layout
 * and lose nothing.
 * @python planning.predict */
bool gt_become_dry_run(int ranks, const char *cluster);

/* Local. In a dry run with a cluster, the peak up to which a step counts as fitting a GPU. The rest
 * is left for CUDA, NCCL and fragmentation. In any other job it is 0. */
size_t gt_usable_memory(void);

/* The sizes of a decoder such as Llama or GPT. */
typedef struct gt_transformer {
  int64_t vocabulary, width, layers, heads, key_heads, head_size;
  int64_t hidden;                     /* the units of a feed-forward layer, or of one expert */
  int64_t experts, experts_per_token; /* 0 if there are none */
  /* Layer norms, biases and GELU, as in GPT. Otherwise it has RMS norms, rotary positions and a
   * gated SiLU. */
  bool is_classic;
  bool is_tied;   /* the output layer is the table of embeddings */
  bool is_frozen; /* its matrices are not trained, as under LoRA */
} gt_transformer;

typedef enum gt_recomputation {
  GT_RECOMPUTE_NOTHING = 0,
  GT_RECOMPUTE_KEEPING_PRODUCTS = 1,
  GT_RECOMPUTE_BLOCKS = 2,
} gt_recomputation;

/* A layout for training, whose fields are the flags of `gpt`, and what is predicted of it. Tensor
 * parallelism comes with sequence parallelism. */
typedef struct gt_parallelism {
  int dp, tp, cp, pp;
  int ep; /* it divides dp */
  int virtual_stages, micro_batches, zero;
  bool keep_gathered, keep_gradients;
  gt_recomputation recompute;
  gt_prediction step;
  size_t peak_bytes, usable_bytes; /* of the fullest GPU */
} gt_parallelism;

typedef struct gt_planning_options {
  size_t size;
  int gpus;               /* needed */
  int64_t batch, context; /* needed: the rows of a step over all GPUs, and the tokens of a row */
  const char *cluster;    /* "h100" */
  size_t gpu_memory;      /* in bytes; the cluster's */
  gt_dtype autocast;      /* GT_BF16; GT_F32 for none */
  bool fp8;               /* as gt_autocast_begin_fp8, for all layers but the output's */
  /* Each of these pins a choice, which is otherwise searched. */
  int tp, cp, pp, ep, virtual_stages, micro_batches;
  /* Bit n allows ZeRO level n, or the gt_recomputation n. By default all are allowed. */
  int zero_levels, recomputations;
} gt_planning_options;

/* Collective. Fills `best` with up to `most` layouts that fit, the fastest first, and gives their
 * number, or 0 if it fails. If none fits, it gives the one that needs the least memory. Each is for
 * AdamW on f32 weights. The search runs in a child process of rank 0, and needs no GPU.
 * @python planning.rank_layouts */
int gt_rank_layouts(gt_transformer model, gt_parallelism *best, int most,
                    const gt_planning_options *options);

typedef struct gt_trial {
  double seconds;
  size_t peak_bytes, usable_bytes;
} gt_trial;

/* Predicts a step that has these choices. It gives false to end the search with an error. */
typedef bool (*gt_trial_function)(const int *choices, gt_trial *result, void *context);

/* Collective. Sets each of `count` choices to a number below its `options`, so that the step fits
 * and is fast. A choice stands for a group of parameters, in the order of their use: 0 leaves them
 * whole, and the others split them. Only rank 0 calls `trial`.
 * @python planning.find_plan */
bool gt_search_splits(const int *options, int *choices, int count, gt_trial_function trial,
                      void *context);

GT_END_DECLS
#endif
