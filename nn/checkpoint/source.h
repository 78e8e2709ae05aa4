/* Where a tensor's elements come from, and reading one shard of them. */
#ifndef NN_CHECKPOINT_SOURCE_H
#define NN_CHECKPOINT_SOURCE_H

#include "nn/checkpoint/weights.h"
#include "runtime/array.h"

/* The stored tensor is seen with the shape `view`, whose dimension order[i] comes i-th. Of those in
 * that order, first[d] up to first[d + 1] are merged into dimension d of the tensor. */
typedef struct source {
  const stored_tensor *stored; /* NULL if there is none */
  gt_shape view;
  int order[GT_MAX_DIMS];
  int first[GT_MAX_DIMS + 1];
} source;

bool rules_check(const char *caller, const gt_weight_rule *rules, int count);

/* Follows the rules. Gives false if nothing is stored, or if what is cannot take that shape. */
bool source_find(const gt_weights *weights, const gt_weight_rule *rules, int rule_count,
                 const char *name, const gt_shape *shape, source *found);

/* Reads the elements of `part`, and no others, into a host array of its shape and any dtype. */
bool source_read(const gt_weights *weights, const source *from, const box *part, const array *to,
                 problem *p);

#endif
