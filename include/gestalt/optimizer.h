/* Optimisers, gradient clipping and loss scaling. None waits for the device unless it says so. */
#ifndef GESTALT_OPTIMIZER_H
#define GESTALT_OPTIMIZER_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Keeps f16 gradients from underflowing. Give it to an optimiser, whose step then divides the
 * gradients by the scale, on every rank skips a step in which any of them overflowed, and updates
 * the scale. Several optimisers may share one: the steps of one iteration then all divide by the
 * same scale, and count as one step for its growth and backoff. */
typedef struct gt_scaler gt_scaler;

typedef struct gt_scaler_options {
  size_t size;
  double initial_scale;    /* 65536 */
  double growth_factor;    /* 2 */
  double backoff_factor;   /* 0.5, applied on overflow */
  int64_t growth_interval; /* 2000 clean steps */
  int64_t optimizer_count; /* 1, or as many as have it: how many may step in the first iteration */
} gt_scaler_options;

/* @python amp.GradScaler */
gt_scaler *gt_scaler_create(gt_device device, const gt_scaler_options *options);
/* The loss times the scale, to pass to gt_backward. With a NULL scaler, the loss as it is.
 * @python amp.GradScaler.scale */
gt_tensor gt_scaler_scale(gt_scaler *scaler, gt_tensor loss);
/* Local. Waits for the device.
 * @python amp.GradScaler.get_scale */
double gt_scaler_value(gt_scaler *scaler);
/* Local. How many steps have passed since the scale last changed. Waits for the device.
 * @python amp.GradScaler.state_dict */
int64_t gt_scaler_clean_steps(gt_scaler *scaler);
/* Local. Between iterations, makes `initial_scale` the present scale, and sets the count of clean
 * steps. An option that is left out is as it was last given.
 * @python amp.GradScaler.load_state_dict */
bool gt_scaler_restore(gt_scaler *scaler, int64_t clean_steps, const gt_scaler_options *options);
/* Local. Ends an iteration. Without this call, one ends when an optimiser steps a second time, so
 * it is needed only to go on after gradients were unscaled and their step was then left out.
 * @python amp.GradScaler.update */
bool gt_scaler_update(gt_scaler *scaler);
/* After the optimisers that were given it are destroyed. */
void gt_scaler_destroy(gt_scaler *scaler);

typedef struct gt_optimizer gt_optimizer;

typedef struct gt_adamw_options {
  size_t size;
  double lr;            /* 1e-3 */
  double beta1, beta2;  /* 0.9 and 0.999 */
  double epsilon;       /* 1e-8 */
  double weight_decay;  /* none */
  double max_grad_norm; /* clips the gradients by their global norm; by default it does not */
  gt_scaler *scaler;
} gt_adamw_options;

/* The parameters are distinct leaves on one device type, none of them P. They are all local or all
 * global, with any placements and layouts.
 * @python optim.AdamW */
gt_optimizer *gt_adamw(const gt_tensor *parameters, int count, const gt_adamw_options *options);

typedef struct gt_sgd_options {
  size_t size;
  double lr;            /* 1e-3 */
  double momentum;      /* none */
  double weight_decay;  /* none; it is added to the gradient, after clipping */
  double max_grad_norm; /* as for AdamW */
  gt_scaler *scaler;
  bool nesterov; /* needs momentum */
} gt_sgd_options;

/* The parameters are as for gt_adamw.
 * @python optim.SGD */
gt_optimizer *gt_sgd(const gt_tensor *parameters, int count, const gt_sgd_options *options);

typedef struct gt_muon_options {
  size_t size;
  double lr;            /* 1e-3 */
  double momentum;      /* 0.95, with Nesterov's variant */
  double weight_decay;  /* 0.1, decoupled */
  double max_grad_norm; /* as for AdamW */
  gt_scaler *scaler;
  /* The rate of a matrix [m, n] is multiplied by sqrt(max(1, m / n)). With this it is multiplied by
   * 0.2 sqrt(max(m, n)), which lets Muon share AdamW's rate. */
  bool match_adamw;
  /* Orthogonalises in bf16, as PyTorch does. By default that is so only for bf16 parameters, and
   * others use f32 or f64. */
  bool ns_bf16;
} gt_muon_options;

/* Steps along each matrix's momentum, made nearly orthogonal by Newton-Schulz iterations. The
 * parameters are as for gt_adamw, and have two dimensions. A matrix whose state is split goes to
 * one rank and comes back, which is two exchanges, and the ranks take such matrices in turn.
 * @python optim.Muon */
gt_optimizer *gt_muon(const gt_tensor *parameters, int count, const gt_muon_options *options);

typedef struct gt_group_options {
  size_t size;
  double lr_factor;    /* 1; multiplies the optimiser's learning rate */
  double weight_decay; /* the optimiser's; GT_ZERO for none */
} gt_group_options;

/* Local. Gives some of the optimiser's parameters a rate and a decay of their own, from the next
 * step on, captured or not. A later call overrides an earlier one. */
bool gt_optimizer_group(gt_optimizer *optimizer, const gt_tensor *parameters, int count,
                        const gt_group_options *options);

/* Local. Changes one setting of these parameters from the next step on, captured or not. With NULL
 * for `parameters`, it changes it for all, and for those that are added later.
 *
 * Every optimiser has "lr_factor" and "weight_decay". AdamW has "beta1", "beta2", "epsilon" and the
 * switches "amsgrad" and "bias_correction". SGD has "momentum", "dampening", which spares a
 * parameter's first step, and the switch "nesterov". Both have the switches "maximize" and
 * "decoupled": AdamW without that one is Adam. Muon has "momentum", "epsilon", "ns_steps", the
 * iteration's coefficients "ns_a", "ns_b" and "ns_c", and the switches "nesterov", "ns_bf16" and
 * "match_adamw". A switch is 0 or 1.
 *
 * Switching on amsgrad or momentum, or changing "match_adamw" or a setting that begins with "ns",
 * makes graphs capture their steps anew, so all ranks must do it.
 * @python optim.Optimizer */
bool gt_optimizer_set(gt_optimizer *optimizer, const gt_tensor *parameters, int count,
                      const char *name, double value);
/* Adds parameters, which start with the optimiser's own settings. Graphs capture their steps anew.
 * @python optim.Optimizer.add_param_group */
bool gt_optimizer_add(gt_optimizer *optimizer, const gt_tensor *parameters, int count);

/* In one pass: unscales, clips, updates, and refreshes autocast's copy of each parameter. Then
 * drops the gradients. A parameter with no gradient is left as it is. So one that is frozen with
 * gt_set_requires_grad does not decay, and costs no state.
 * @python optim.Optimizer.step */
bool gt_optimizer_step(gt_optimizer *optimizer);
/* Takes effect at the next step, captured or not.
 * @python optim.Optimizer */
bool gt_optimizer_set_lr(gt_optimizer *optimizer, double lr);
/* A local f64 scalar, which the optimiser owns. From the first call on, each step sets it to the
 * global 2-norm of the gradients, unscaled and not yet clipped. That costs a step one more pass
 * over them, unless it clips or has a scaler. This call does not communicate. */
gt_tensor gt_optimizer_gradient_norm(gt_optimizer *optimizer);
/* Local. Gives a scaler to an optimiser that was made without one. */
bool gt_optimizer_set_scaler(gt_optimizer *optimizer, gt_scaler *scaler);
/* Divides the gradients by the scale now, so that they can be read or clipped, and the next step
 * does not. It may be called once before each step, and decides whether that step is skipped. */
bool gt_optimizer_unscale(gt_optimizer *optimizer);
/* As gt_optimizer_step, with a scaler for this step alone.
 * @python amp.GradScaler.step */
bool gt_scaler_step(gt_scaler *scaler, gt_optimizer *optimizer);
/* As gt_optimizer_unscale, before gt_scaler_step.
 * @python amp.GradScaler.unscale_ */
bool gt_scaler_unscale(gt_scaler *scaler, gt_optimizer *optimizer);
/* In place of gt_scaler_step, for an update that the program writes itself. It unscales the
 * gradients unless that has been done, updates the scale, and changes no parameter. Gives a local
 * bool scalar, the same on every rank: whether the gradients are finite, and so fit to be used.
 * @python amp.GradScaler.step */
gt_tensor gt_scaler_step_by_hand(gt_scaler *scaler, gt_optimizer *optimizer);
/* A parameter's "step", AdamW's "mean", "square" and "max_square", or the others' "momentum": the
 * state itself, which gt_write sets and each step changes. GT_NONE if the optimiser keeps no such
 * thing. It does not communicate.
 * @python optim.Optimizer.state_dict */
gt_tensor gt_optimizer_state(const gt_optimizer *optimizer, gt_tensor parameter, const char *name);
void gt_optimizer_destroy(gt_optimizer *optimizer);

/* Local. What to multiply the peak learning rate by at `step`, counting from 0. It rises in a line
 * to 1 at the last of the `warmup_steps`, falls along a half cosine to `final_factor` at step
 * `total_steps`, and stays there. */
double gt_warmup_cosine(int64_t step, int64_t warmup_steps, int64_t total_steps,
                        double final_factor);

/* Scales the gradients down so that their global 2-norm is at most `max_norm`, counting each
 * element once on any layout. Gives the norm before that: an f64 scalar, B on every rank, or local
 * for local parameters. It knows nothing of a scaler: with one, use the optimiser's
 * `max_grad_norm`, which applies after unscaling.
 * @python nn.utils.clip_grad_norm_ */
gt_tensor gt_clip_grad_norm(const gt_tensor *parameters, int count, double max_norm);

GT_END_DECLS
#endif
