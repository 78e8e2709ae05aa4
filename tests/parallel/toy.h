/* A small classifier whose embedding is also its output layer. Its sizes give uneven and empty
 * shards on 4 ranks. */
#ifndef TESTS_PARALLEL_TOY_H
#define TESTS_PARALLEL_TOY_H

#include "tests/engine/job.h"

enum { CLASSES = 5, WIDTH = 6, HIDDEN = 3, BLOCKS = 4, MICRO_ROWS = 3, MOST_MICRO_BATCHES = 8 };
enum { TOY_PARAMETERS = 1 + 6 * BLOCKS };

typedef struct toy_settings {
  int stages, replicas, micro_batches; /* 0 counts as 1 */
  gt_sharding zero;
  gt_dtype autocast;  /* f16 scales the loss */
  const char *frozen; /* a pattern */
  const int *counts;  /* of each micro-batch's targets; by default, all its rows */
  bool dropout, recompute, graph;
  bool plain; /* one gt_backward of the whole batch, in place of gt_pipeline_step */
  int hosts;  /* if not 0, each stage is a mesh of this many rows of replicas */
  gt_sharding_options sharding; /* the rest of ZeRO's options */
  gt_schedule schedule;
  int workers; /* if not 0, the placements repeat after this many stages */
} toy_settings;

typedef struct toy_block {
  gt_layer norm, up, down;
  bool dropout;
} toy_block;

typedef struct toy {
  toy_settings settings;
  gt_placement placements[BLOCKS];
  gt_model *model;
  gt_tensor table;
  toy_block blocks[BLOCKS];
  const gt_site *inputs[BLOCKS], *output;
  gt_tensor ids[MOST_MICRO_BATCHES], labels[MOST_MICRO_BATCHES], counts;
  gt_scaler *scaler;
  gt_optimizer *optimizer;
} toy;

/* Its weights and data depend only on the number of micro-batches and their counts. */
void toy_create(toy *t, toy_settings settings);
void toy_destroy(toy *t);

/* Forward, and backward if gradients are on. */
gt_tensor toy_loss(toy *t);

/* Trains with SGD under each of the settings. The losses and weights must agree. */
void check_same_training(toy_settings settings, toy_settings reference, double tolerance);
/* The reference is the same model on one rank, with one plain backward pass a step. */
void check_training(toy_settings settings, double tolerance);

/* The largest difference, on any placements. NaN if there is one. */
double distance(gt_tensor a, gt_tensor b);

#endif
