/* What the losses share. */
#ifndef OPS_LOSS_LOSS_H
#define OPS_LOSS_LOSS_H

#include "engine/origin.h"
#include "ops/common.h"

bool loss_check_reduction(const char *caller, gt_reduction reduction);

/* For a dry run's tokens a second. The handle need not be valid. */
void loss_count_tokens(gt_tensor labels);

/* total / weight. With no weight that is NaN, as in PyTorch, but the gradient is 0. */
gt_tensor loss_mean(gt_tensor total, gt_tensor weight);

/* The most bytes of logits that a fused loss holds at once, unless the weight's gradient has more.
 * Only tests change it. */
extern int64_t logit_chunk_bytes;

/* Reads and checks the options, and sets their ignore_index to the label in force. */
bool cross_entropy_read_options(const char *caller, gt_cross_entropy_options *chosen,
                                const gt_cross_entropy_options *options);

/* From every shard's summaries of the rows to these outputs, and from those to the loss. */
enum { ROW_LOSS, ROW_WEIGHT, ROW_MERGED };
bool cross_entropy_merge(gt_tensor summaries, gt_tensor *outputs);
gt_tensor cross_entropy_reduce(const gt_tensor *rows, gt_reduction reduction);

/* The cross entropy of logits that have this origin, worked out from their layer's inputs. */
gt_tensor cross_entropy_of_layer(const origin *logits, const origin *layer, gt_tensor labels,
                                 const gt_cross_entropy_options *options);

#endif
