/* What all optimisers share. The code for each one, in rules.c, only reads its options. */
#ifndef NN_OPTIM_OPTIMIZER_H
#define NN_OPTIM_OPTIMIZER_H

#include "gestalt/optimizer.h"
#include "kernels/optimizer.h"
#include "nn/optim/gradients.h"

enum { MOST_MOMENTS = 2 };

typedef struct update_state {
  gt_tensor moments[MOST_MOMENTS]; /* in the state's layout; made when they are first needed */
  double lr_factor, weight_decay;
  global shard, gradient; /* during a step: the parameter and its gradient, in that layout */
} update_state;

typedef struct parameter_place {
  uint64_t serial;
  int index;
} parameter_place;

struct gt_optimizer {
  const char *name;
  const char *moment_names[MOST_MOMENTS]; /* NULL for a moment that this rule does not use */
  update_rule rule;
  double weight_decay, max_grad_norm;
  gt_scaler *scaler;

  parameter_list list;
  update_state *states;
  parameter_place *places; /* sorted by serial */
  gt_tensor lr;            /* a local f64 scalar */
  gt_tensor steps;         /* local f64: how many each parameter has taken */
  update_item *items;      /* room for a step's updates, one for each parameter */
  bool has_stepped;

  uint64_t last_stepped; /* the scaler's iteration (scaler.h) at the last step that had one */
  uint64_t unscaled_in;  /* the scaler's period, if the gradients have been unscaled since then */
  gt_tensor finite;      /* a local bool scalar: whether they were all finite at that time */
};

/* Only the fields of `settings` from `name` to `scaler` are set. A zero there, or in `lr`, may
 * still stand for the default. */
gt_optimizer *optimizer_create(const char *caller, const gt_optimizer *settings, double lr,
                               const gt_tensor *parameters, int count);
bool optimizer_check(const char *caller, const gt_optimizer *optimizer);
bool optimizer_fits_scaler(const char *caller, const gt_optimizer *optimizer,
                           const gt_scaler *scaler);
/* The parameter's index in the optimiser's list, or -1. */
int optimizer_find(const gt_optimizer *optimizer, const tensor *parameter);
bool optimizer_make_moments(const gt_optimizer *optimizer, int index);
/* Raises an error unless the value is in [0, limit). */
bool option_in_range(const char *caller, const char *name, double value, double limit);

#endif
