/* Refreshing the FP8 copies of the weights that a step updates. The update's kernel finds each
 * shard's maximum, and those of one placement are merged by one collective. */
#ifndef NN_OPTIM_FP8_WEIGHTS_H
#define NN_OPTIM_FP8_WEIGHTS_H

#include "nn/optim/gradients.h"

/* It is all zero if no weight has such a copy. Otherwise both have a place for every parameter. */
typedef struct fp8_weights {
  tensor **weights; /* NULL where there is nothing to refresh */
  storage *maxima;
  int count;
} fp8_weights;

/* Before the update: finds the parameters that have a gradient, and an FP8 copy that is fresh. */
bool fp8_weights_find(fp8_weights *found, const parameter_list *list);
/* Where the update is to put a parameter's maximum, or NULL. */
float *fp8_weights_maximum(const fp8_weights *found, int parameter);
bool fp8_weights_refresh(fp8_weights *found);
void fp8_weights_release(fp8_weights *found);

#endif
