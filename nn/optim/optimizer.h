/* What all optimisers share. The code for each one, in rules.c, only reads its options. */
#ifndef NN_OPTIM_OPTIMIZER_H
#define NN_OPTIM_OPTIMIZER_H

#include "gestalt/optimizer.h"
#include "kernels/optimizer.h"
#include "nn/optim/gradients.h"

#include <stddef.h>

enum { MOST_MOMENTS = 3 };

typedef struct update_state {
  gt_tensor moments[MOST_MOMENTS]; /* in the state's layout; made when they are first needed */
  /* A local f64 matrix at a fixed address, with a row of update_settings for each of the parameters
   * that were added together. The first row's state owns the handle. */
  gt_tensor table;
  int row;
  update_settings settings; /* what that row holds, apart from its `step` */
  global shard, gradient;   /* during a step: the parameter and its gradient, in that layout */
} update_state;

typedef struct parameter_place {
  uint64_t serial;
  int index;
} parameter_place;

struct gt_optimizer {
  const char *name;
  const char *moment_names[MOST_MOMENTS]; /* NULL for a moment that this rule does not use */
  update_kind kind;
  bool is_muon;
  update_settings defaults;
  double max_grad_norm;
  gt_scaler *scaler;

  parameter_list list;
  update_state *states;
  parameter_place *places; /* sorted by serial */
  gt_tensor lr;            /* a local f64 scalar */
  gt_tensor norm;          /* another, if gt_optimizer_gradient_norm has asked for it */
  update_item *items;      /* room for a step's updates, one for each parameter */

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
/* How many moments a parameter with these settings needs. They are the first of `moment_names`. */
int optimizer_moments_needed(const gt_optimizer *optimizer, const update_settings *settings);
/* Makes those that the parameter needs, and at least the first `fewest`. */
bool optimizer_make_moments(const gt_optimizer *optimizer, int index, int fewest);
/* Raises an error unless the value is in [0, limit). */
bool option_in_range(const char *caller, const char *name, double value, double limit);

#define SETTING(field) ((int)(offsetof(update_settings, field) / sizeof(double)))
enum { SETTING_COUNT = sizeof(update_settings) / sizeof(double) };

/* One setting of `count` parameters, from this one on, which must be in the same table. */
array settings_column(const char *caller, const update_state *first, int count, int setting);
/* A new table for `count` parameters, with these settings in each row. */
gt_tensor settings_table(const char *caller, const update_settings *settings, int count,
                         gt_device device);
/* The same setting of one parameter, as a local scalar that shares the table's memory. */
tensor *settings_element(const char *caller, const update_state *state, int setting);

#endif
