/* What the losses share. */
#ifndef OPS_LOSS_LOSS_H
#define OPS_LOSS_LOSS_H

#include "ops/common.h"

bool loss_check_reduction(const char *caller, gt_reduction reduction);

/* total / weight. With no weight that is NaN, as in PyTorch, but the gradient is 0. */
gt_tensor loss_mean(gt_tensor total, gt_tensor weight);

/* The most bytes of logits that linear_cross_entropy holds at once. Only tests change it. */
extern int64_t logit_chunk_bytes;

/* Reads and checks the options, and sets their ignore_index to the label in force. */
bool cross_entropy_read_options(const char *caller, gt_cross_entropy_options *chosen,
                                const gt_cross_entropy_options *options);

#endif
