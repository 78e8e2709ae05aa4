/* Mixtures of experts, and the grouped matrix product that they are made of. */
#ifndef GESTALT_EXPERTS_H
#define GESTALT_EXPERTS_H

#include "gestalt/functional.h"

GT_BEGIN_DECLS

/* A matrix product for each of G groups. Group g runs from `ends[g - 1]`, or 0, up to `ends[g]`.
 * Most often the groups are rows: `a` [M, K] times `b` [G, K, N] gives [M, N], with zeros after the
 * last group. They are columns in [G, M, K] times [K, N], which gives [M, N], and terms of the sum
 * in [M, K] times [K, N], which gives [G, M, N]. Two batches of matrices take GT_NONE for `ends`.
 * `ends` is i32 or i64 [G], and is never read on the host. It is an error if they fall, or overrun.
 * @op low @python functional.grouped_mm */
gt_tensor gt_grouped_mm(gt_tensor a, gt_tensor b, gt_tensor ends);

typedef struct gt_experts_options {
  size_t size;
  gt_activation activation; /* of the gate: GT_ACTIVATION_SILU */
} gt_experts_options;

/* Gives each token of `x` [..., width] the weighted sum of `down(silu(gate(x)) * up(x))` over its
 * chosen experts. The integers `choices` and the floats `weights` are [..., k]. `gate_up` is
 * [experts, 2 * hidden, width] with the gate's rows first, or [experts, 2, hidden, width], and
 * `down` is [experts, width, hidden]. No token is dropped. A choice out of range is an error.
 * @op low @python functional.mixture_of_experts */
gt_tensor gt_mixture_of_experts(gt_tensor x, gt_tensor choices, gt_tensor weights,
                                gt_tensor gate_up, gt_tensor down,
                                const gt_experts_options *options);

GT_END_DECLS
#endif
