#ifndef OPS_PRODUCT_CONTRACTION_H
#define OPS_PRODUCT_CONTRACTION_H

#include "ops/common.h"

/* How many dimensions each group has. */
typedef struct contraction {
  int64_t batch, rows, inner, columns;
} contraction;

/* A matrix product of floats in which each size is a group of dimensions: [batch, rows, inner]
 * times [batch, inner, columns] gives [batch, rows, columns]. Nothing broadcasts. The groups are
 * merged only within each shard, so a split of any dimension is kept, which a reshape could not do.
 */
gt_tensor contract(gt_tensor a, gt_tensor b, contraction groups);

#endif
