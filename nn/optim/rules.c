/* The optimisers' own options, and the schedule of the learning rate. */
#include "nn/optim/optimizer.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <inttypes.h>

gt_optimizer *gt_adamw(const gt_tensor *parameters, int count, const gt_adamw_options *options) {
  const char *caller = "gt_adamw";
  gt_adamw_options chosen;
  if (!options_read(caller, &chosen, sizeof chosen, options) ||
      !option_in_range(caller, "beta1", chosen.beta1, 1) ||
      !option_in_range(caller, "beta2", chosen.beta2, 1) ||
      !option_in_range(caller, "epsilon", chosen.epsilon, INFINITY))
    return NULL;
  gt_optimizer settings = {.name = "adamw",
                           .moment_names = {"mean", "square", "max_square"},
                           .kind = UPDATE_ADAMW,
                           .defaults = {.weight_decay = chosen.weight_decay,
                                        .decoupled = 1,
                                        .beta1 = option_or(chosen.beta1, 0.9),
                                        .beta2 = option_or(chosen.beta2, 0.999),
                                        .epsilon = option_or(chosen.epsilon, 1e-8),
                                        .bias_correction = 1},
                           .max_grad_norm = chosen.max_grad_norm,
                           .scaler = chosen.scaler};
  return optimizer_create(caller, &settings, chosen.lr, parameters, count);
}

gt_optimizer *gt_sgd(const gt_tensor *parameters, int count, const gt_sgd_options *options) {
  const char *caller = "gt_sgd";
  gt_sgd_options chosen;
  if (!options_read(caller, &chosen, sizeof chosen, options) ||
      !option_in_range(caller, "momentum", chosen.momentum, 1))
    return NULL;
  if (chosen.nesterov && chosen.momentum == 0) {
    gt_fail("gt_sgd: nesterov needs a momentum, such as 0.9");
    return NULL;
  }
  gt_optimizer settings = {.name = "sgd",
                           .moment_names = {"momentum"},
                           .kind = UPDATE_SGD,
                           .defaults = {.weight_decay = chosen.weight_decay,
                                        .momentum = chosen.momentum,
                                        .nesterov = chosen.nesterov},
                           .max_grad_norm = chosen.max_grad_norm,
                           .scaler = chosen.scaler};
  return optimizer_create(caller, &settings, chosen.lr, parameters, count);
}

gt_optimizer *gt_muon(const gt_tensor *parameters, int count, const gt_muon_options *options) {
  const char *caller = "gt_muon";
  gt_muon_options chosen;
  if (!options_read(caller, &chosen, sizeof chosen, options) ||
      !option_in_range(caller, "momentum", chosen.momentum, 1))
    return NULL;
  gt_optimizer settings = {.name = "muon",
                           .moment_names = {"momentum"},
                           .kind = UPDATE_SGD,
                           .is_muon = true,
                           .defaults = {.weight_decay = option_or(chosen.weight_decay, 0.1),
                                        .decoupled = 1,
                                        .momentum = option_or(chosen.momentum, 0.95),
                                        .nesterov = 1,
                                        .epsilon = 1e-7,
                                        .ns_steps = 5,
                                        .ns_a = 3.4445,
                                        .ns_b = -4.775,
                                        .ns_c = 2.0315,
                                        .ns_bf16 = chosen.ns_bf16,
                                        .match_adamw = chosen.match_adamw},
                           .max_grad_norm = chosen.max_grad_norm,
                           .scaler = chosen.scaler};
  return optimizer_create(caller, &settings, chosen.lr, parameters, count);
}

double gt_warmup_cosine(int64_t step, int64_t warmup_steps, int64_t total_steps,
                        double final_factor) {
  if (step < 0 || warmup_steps < 0 || total_steps < 0 ||
      !(final_factor >= 0 && final_factor <= 1)) {
    gt_fail("gt_warmup_cosine: steps are 0 or more and final_factor is in [0, 1], not step %" PRId64
            " of %" PRId64 " with %" PRId64 " of warm-up, and %g",
            step, total_steps, warmup_steps, final_factor);
    return NAN;
  }
  if (step < warmup_steps)
    return (double)(step + 1) / (double)warmup_steps;
  if (step >= total_steps)
    return final_factor;
  double progress = (double)(step - warmup_steps) / (double)(total_steps - warmup_steps);
  return final_factor + (1 - final_factor) * (1 + cos(M_PI * progress)) / 2;
}
