#ifndef OPS_SORTING_SORT_H
#define OPS_SORTING_SORT_H

#include "ops/reduction/lines.h"

/* The rule_text of the ops that sort. */
#define SORTS "a split of the dimension moves to another, or else the shards are sorted together"

/* gt_sort along the last dimension of a tensor that has one. */
gt_tensor sort_rows(const char *caller, gt_tensor x, bool descending, gt_tensor *indices);

/* Whether the last dimension is split, and is better sorted by sort_across_shards than moved. */
bool sorts_across_shards(gt_tensor x);
/* The same, for such a tensor with no P. The results have its layout. */
gt_tensor sort_across_shards(const char *caller, gt_tensor x, bool descending, gt_tensor *indices);

/* All the elements as a vector. */
gt_tensor flattened(gt_tensor x);

#endif
