/* Kernels over many dense float arrays at once, in few launches. Whatever changes between steps is
 * read from the device, so that a step can be captured. Both are deterministic. */
#ifndef KERNELS_OPTIMIZER_H
#define KERNELS_OPTIMIZER_H

#include "runtime/array.h"

/* *out = the sum of the squares of every element, in f64. It is not finite if an element is not. */
typedef struct squared_norm_args {
  double *out;
  const array *arrays;
  int count; /* may be 0 */
} squared_norm_args;

typedef enum update_kind { UPDATE_ADAMW, UPDATE_SGD } update_kind;

/* Both are as PyTorch defines them. */
typedef struct update_rule {
  update_kind kind;
  bool nesterov; /* SGD's, as is the next */
  double momentum;
  double beta1, beta2, epsilon;
} update_rule;

/* The moments are in dtype_compute of the parameter's. SGD has a `mean` if it has momentum. */
typedef struct update_item {
  array parameter;
  const void *gradient; /* of the parameter's dtype */
  void *mean, *square;
  void *low;          /* optional: gets the new parameter too, as `low_dtype` */
  gt_dtype low_dtype; /* f16 or bf16 */
  const double *step; /* on the device: this step's number, from 1 */
  double weight_decay, lr_scale;
  /* Optional, on the device, and only with no gradient_scale. The gradient is multiplied by it,
   * with the very result that a map would give. */
  const double *gradient_factor;
} update_item;

/* One step, with the learning rate *lr * lr_scale, on the gradient times *gradient_scale.
 * If *gradient_scale is negative the step is skipped: nothing is written. */
typedef struct update_args {
  const update_item *items;
  int count;
  const double *lr, *gradient_scale; /* on the device; the scale is optional */
  update_rule rule;
} update_args;

#endif
