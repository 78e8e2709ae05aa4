#ifndef OPS_SORTING_SORT_H
#define OPS_SORTING_SORT_H

#include "ops/reduction/lines.h"

/* The rule_text of the ops that sort. */
#define SORTS "a split of the dimension moves to another; a single line is gathered"

/* gt_sort along the last dimension of a tensor that has one. */
gt_tensor sort_rows(const char *caller, gt_tensor x, bool descending, gt_tensor *indices);

/* All the elements as a vector. */
gt_tensor flattened(gt_tensor x);

#endif
