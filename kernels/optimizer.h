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

/* One parameter's row of a table on the device. Both rules are as PyTorch defines them. A switch is
 * 0 or 1. */
typedef struct update_settings {
  double step; /* this step's number, from 1 */
  double lr_factor, weight_decay;
  double decoupled; /* the decay shrinks the parameter, and is not added to the gradient */
  double maximize;
  double momentum, dampening, nesterov;                   /* SGD's */
  double beta1, beta2, epsilon, amsgrad, bias_correction; /* AdamW's */
  /* Muon's, which no kernel reads. It has SGD's kernel apply the direction that it finds. */
  double ns_steps, ns_a, ns_b, ns_c, ns_bf16, match_adamw;
} update_settings;

/* The moments are in dtype_compute of the parameter's. SGD's momentum applies only with a `mean`,
 * and amsgrad only with a `max_square`. */
typedef struct update_item {
  array parameter;
  const void *gradient; /* of the parameter's dtype */
  void *mean, *square, *max_square;
  void *low;                       /* optional: gets the new parameter too, as `low_dtype` */
  gt_dtype low_dtype;              /* f16 or bf16 */
  const update_settings *settings; /* on the device */
  /* Optional, on the device, and only with no gradient_scale. The gradient is multiplied by it,
   * with the very result that a map would give. */
  const double *gradient_factor;
  float *maximum; /* optional, on the device: 0, which becomes the largest new magnitude */
} update_item;

/* One step, with the learning rate *lr * lr_factor, on the gradient times *gradient_scale.
 * If *gradient_scale is negative the step is skipped: nothing is written. */
typedef struct update_args {
  const update_item *items;
  int count;
  const double *lr, *gradient_scale; /* on the device; the scale is optional */
  update_kind kind;
} update_args;

#endif
