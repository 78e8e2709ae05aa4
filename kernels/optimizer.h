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

typedef struct adamw_item {
  array parameter;
  const void *gradient; /* of the parameter's dtype */
  void *mean, *square;  /* the two moments, in dtype_compute of the parameter's */
  void *low;            /* optional: gets the new parameter too, as `low_dtype` */
  gt_dtype low_dtype;   /* f16 or bf16 */
  const double *step;   /* on the device: this step's number, from 1 */
  double weight_decay, lr_scale;
} adamw_item;

/* PyTorch's AdamW, with the learning rate *lr * lr_scale, on the gradient times *gradient_scale.
 * If *gradient_scale is negative the step is skipped: nothing is written. */
typedef struct adamw_args {
  const adamw_item *items;
  int count;
  const double *lr, *gradient_scale; /* on the device; the scale is optional */
  double beta1, beta2, epsilon;
} adamw_args;

#endif
