/* The gradients of a list of parameters, and their global norm. */
#ifndef NN_OPTIM_GRADIENTS_H
#define NN_OPTIM_GRADIENTS_H

#include "engine/handle.h"

typedef struct parameter_list {
  int count;
  gt_device device;
  bool local;
  gt_tensor *handles;  /* the list's own, so that the caller may release theirs */
  tensor **parameters; /* as of parameter_list_gather, as are the next */
  tensor **gradients;  /* NULL where a parameter has none */
  array *shards;       /* room for those that this rank adds to the norm */
} parameter_list;

/* Checks that the parameters are distinct dense float leaves on one device type, and not P. */
bool parameter_list_create(const char *caller, parameter_list *list, const gt_tensor *parameters,
                           int count);
void parameter_list_destroy(parameter_list *list);
/* Finishes every gradient, which communicates only if the last backward pass had more to follow. */
bool parameter_list_gather(const char *caller, parameter_list *list);

/* The 2-norm of the gathered gradients: a local f64 scalar, with the same bits on every rank unless
 * the parameters are local. It is not finite if any element is not. */
gt_tensor gradient_norm(const char *caller, const parameter_list *list);
/* Multiplies the gathered gradients, in place, by a local f64 scalar. */
bool gradients_multiply(const char *caller, const parameter_list *list, gt_tensor by);
/* What gradients of this norm are multiplied by, to clip them. */
gt_tensor clipping_factor(gt_tensor norm, double max_norm);

#endif
