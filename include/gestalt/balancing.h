/* How evenly a router spreads its tokens over the experts. Both functions cover the whole tensor,
 * whatever its layout, and neither waits for the device. */
#ifndef GESTALT_BALANCING_H
#define GESTALT_BALANCING_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* How often `choices` names each of the `experts`, as an i64 vector. A number out of range is an
 * error.
 * @op keep @python functional.expert_counts(choices, experts) */
gt_tensor gt_expert_counts(gt_tensor choices, int64_t experts);

/* The sum over the experts of each one's share of the `choices` times its mean probability, times
 * the number of experts. It is 1 for a balanced router, 0 for no tokens, and f32 at least.
 * `probabilities` is
 * [..., experts], and `choices` is [..., k].
 * @op full @python functional.load_balancing_loss(probabilities, choices) */
gt_tensor gt_load_balancing_loss(gt_tensor probabilities, gt_tensor choices);

GT_END_DECLS
#endif
