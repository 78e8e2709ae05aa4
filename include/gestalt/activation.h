/* Activations, beyond the common ones of elementwise.h. */
#ifndef GESTALT_ACTIVATION_H
#define GESTALT_ACTIVATION_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* `x` where it is positive, and `slope * x` elsewhere.
 * @op follow @python functional.leaky_relu */
gt_tensor gt_leaky_relu(gt_tensor x, double slope);
/* gt_leaky_relu with a slope for each element that is drawn between `lower` and `upper`.
 * @op follow @python functional.rrelu */
gt_tensor gt_rrelu(gt_tensor x, double lower, double upper);
/* gt_leaky_relu with learnt slopes: `weight` has one in all, or one for each channel of `x`, which
 * is its dimension 1.
 * @op follow @python functional.prelu(input, weight) */
gt_tensor gt_prelu(gt_tensor x, gt_tensor weight);
/* `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
 * @op follow @python functional.elu */
gt_tensor gt_elu(gt_tensor x, double alpha);
/* `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere.
 * @op follow @python functional.celu */
gt_tensor gt_celu(gt_tensor x, double alpha);
/* gt_elu with the alpha and the scale that keep a variance of 1.
 * @op follow @python functional.selu */
gt_tensor gt_selu(gt_tensor x);
/* `log(1 + exp(beta * x)) / beta`, or just `x` where `beta * x` is above `limit`.
 * @op full @python functional.softplus(input, beta=1.0, threshold=20.0) */
gt_tensor gt_softplus(gt_tensor x, double beta, double limit);
/* `log(sigmoid(x))`, computed without underflow.
 * @op follow @python functional.logsigmoid(input) */
gt_tensor gt_logsigmoid(gt_tensor x);
/* `x * tanh(softplus(x))`.
 * @op follow @python functional.mish */
gt_tensor gt_mish(gt_tensor x);
/* `x / (1 + |x|)`.
 * @op follow @python functional.softsign(input) */
gt_tensor gt_softsign(gt_tensor x);
/* `x - tanh(x)`.
 * @op follow @python functional.tanhshrink(input) */
gt_tensor gt_tanhshrink(gt_tensor x);
/* gt_clamp, but with a gradient of zero at the bounds themselves.
 * @op follow @python functional.hardtanh */
gt_tensor gt_hardtanh(gt_tensor x, double low, double high);
/* `x / 6 + 1 / 2`, clamped to [0, 1].
 * @op follow @python functional.hardsigmoid */
gt_tensor gt_hardsigmoid(gt_tensor x);
/* `x * hardsigmoid(x)`.
 * @op follow @python functional.hardswish */
gt_tensor gt_hardswish(gt_tensor x);
/* 0 where `|x| <= limit`, and `x` elsewhere.
 * @op follow @python functional.hardshrink(input, lambd=0.5) */
gt_tensor gt_hardshrink(gt_tensor x, double limit);
/* 0 where `|x| <= limit`, and elsewhere `x` moved toward zero by `limit`.
 * @op follow @python functional.softshrink */
gt_tensor gt_softshrink(gt_tensor x, double limit);
/* `value` where `x <= limit`, and `x` elsewhere.
 * @op follow @python functional.threshold */
gt_tensor gt_threshold(gt_tensor x, double limit, double value);
/* The first half of `x` along `dim`, times the sigmoid of the second half.
 * @op follow @python functional.glu(input, dim=-1) */
gt_tensor gt_glu(gt_tensor x, int64_t dim);

GT_END_DECLS
#endif
