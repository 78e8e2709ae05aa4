/* The gradients of a list of parameters, and their global norm. */
#ifndef NN_OPTIM_GRADIENTS_H
#define NN_OPTIM_GRADIENTS_H

#include "engine/handle.h"

typedef struct parameter_list {
  int count;
  gt_device device;
  bool local;
  gt_tensor *handles;  /* the list's own, so that the caller may release theirs */
  tensor **parameters; /* this and `gradients` are set by parameter_list_gather */
  tensor **gradients;  /* NULL where a parameter has none */
  array *shards;       /* room for the gradient shards that this rank adds to the norm */
} parameter_list;

/* Checks that the parameters are distinct dense float leaves on one device type, and not P. */
bool parameter_list_create(const char *caller, parameter_list *list, const gt_tensor *parameters,
                           int count);
/* Moves the parameters of `more` to the end of the list, and destroys what is left of it. */
void parameter_list_join(parameter_list *list, parameter_list *more);
void parameter_list_destroy(parameter_list *list);
/* Looks up every parameter and its gradient. It communicates only if the last backward pass had
 * `more_follow` set, and so left gradients unreduced. */
bool parameter_list_gather(const char *caller, parameter_list *list);

/* The 2-norm of the gradients that parameter_list_gather found, as a local f64 scalar. It has the
 * same bits on every rank unless the parameters are local. It is infinite or NaN if any element
 * is. */
gt_tensor gradient_norm(const char *caller, const parameter_list *list);
/* Multiplies those gradients, in place, by a local f64 scalar. */
bool gradients_multiply(const char *caller, const parameter_list *list, gt_tensor by);
/* What gradients of this norm are multiplied by, to clip them. */
gt_tensor clipping_factor(gt_tensor norm, double max_norm);

/* If a gradient is the pending product of an array and an f64 scalar, as after clipping, makes it
 * that array, and gives the scalar's address on the device. Otherwise it gives NULL. The caller
 * must hold another reference to the product, which keeps the scalar. */
const double *gradient_split_factor(global *gradient);

#endif
