/* The losses beyond those of functional.h, with the formulas of PyTorch. They take floats, work in
 * f32 at least, and keep every split of the batch. Unless a comment says otherwise, the tensors
 * broadcast to one shape, and there is a loss for each element. A weight may be GT_NONE. */
#ifndef GESTALT_LOSSES_H
#define GESTALT_LOSSES_H

#include "gestalt/functional.h"

GT_BEGIN_DECLS

/* Half the square of `x - target` over `beta`, up to a difference of `beta`, and beyond that a line
 * of slope 1. With a `beta` of 0 it is the L1 loss. The two have one shape.
 * @op full @python functional.smooth_l1_loss(input, target, *, beta=1.0, reduction="mean") */
gt_tensor gt_smooth_l1_loss(gt_tensor x, gt_tensor target, double beta, gt_reduction reduction);
/* `delta` times gt_smooth_l1_loss with that for beta.
 * @op full @python functional.huber_loss */
gt_tensor gt_huber_loss(gt_tensor x, gt_tensor target, double delta, gt_reduction reduction);

/* The cross entropy between the probabilities `x` and `target`, which have one shape, times
 * `weight`. No logarithm counts as less than -100.
 * @op full
 * @python functional.binary_cross_entropy(input, target, weight=None, *, reduction="mean") */
gt_tensor gt_binary_cross_entropy(gt_tensor x, gt_tensor target, gt_tensor weight,
                                  gt_reduction reduction);
/* gt_binary_cross_entropy_with_logits times `weight`, in which the term for a positive target
 * counts `positive_weight` times.
 * @op full */
gt_tensor gt_weighted_logistic_loss(gt_tensor logits, gt_tensor target, gt_tensor weight,
                                    gt_tensor positive_weight, gt_reduction reduction);
/* `log(1 + exp(-target * x))`, for targets of 1 and -1.
 * @op full @python functional.soft_margin_loss(input, target, *, reduction="mean") */
gt_tensor gt_soft_margin_loss(gt_tensor x, gt_tensor target, gt_reduction reduction);

/* `target * (log(target) - x)`. With `log_target`, the target is given as its logarithm.
 * @op full @python functional.kl_div */
gt_tensor gt_kl_div(gt_tensor x, gt_tensor target, bool log_target, gt_reduction reduction);
/* `rate - target * log(rate)`, where `x` is the rate's logarithm if `log_input`, and otherwise the
 * rate, to which the logarithm adds `epsilon`. `full` adds Stirling's estimate of `log(target!)`.
 * @op full @python functional.poisson_nll_loss(input, target, log_input=True, full=False, *,
 * eps=1e-8, reduction="mean") */
gt_tensor gt_poisson_nll_loss(gt_tensor x, gt_tensor target, bool log_input, bool full,
                              double epsilon, gt_reduction reduction);
/* The negative log density of `target` under a normal distribution of mean `x`, whose variance is
 * raised to at least `epsilon`. Only `full` adds the constant term.
 * @op full @python functional.gaussian_nll_loss */
gt_tensor gt_gaussian_nll_loss(gt_tensor x, gt_tensor target, gt_tensor variance, bool full,
                               double epsilon, gt_reduction reduction);

/* `x` where `target` is 1, and `max(margin - x, 0)` where it is -1.
 * @op full
 * @python functional.hinge_embedding_loss(input, target, margin=1.0, *, reduction="mean") */
gt_tensor gt_hinge_embedding_loss(gt_tensor x, gt_tensor target, double margin,
                                  gt_reduction reduction);
/* `max(margin - target * (a - b), 0)`, for targets of 1 and -1.
 * @op full
 * @python functional.margin_ranking_loss(input1, input2, target, margin=0.0, *, reduction="mean")
 */
gt_tensor gt_margin_ranking_loss(gt_tensor a, gt_tensor b, gt_tensor target, double margin,
                                 gt_reduction reduction);
/* With c the cosine between `a` and `b` along their last dimension, `1 - c` where `target` is 1,
 * and `max(c - margin, 0)` where it is -1.
 * @op full
 * @python functional.cosine_embedding_loss(input1, input2, target, margin=0.0, *, reduction="mean")
 */
gt_tensor gt_cosine_embedding_loss(gt_tensor a, gt_tensor b, gt_tensor target, double margin,
                                   gt_reduction reduction);

/* The rest take scores [..., C], with the classes last, and give a loss for each row. */

/* gt_cross_entropy of scores that are already log-probabilities. It takes no label smoothing.
 * @op full @python functional.nll_loss */
gt_tensor gt_nll_loss(gt_tensor x, gt_tensor labels, const gt_cross_entropy_options *options);
/* gt_cross_entropy with the probabilities `target` [..., C] in place of labels. The mean is over
 * the rows, whatever their weights.
 * @op full */
gt_tensor gt_soft_cross_entropy(gt_tensor logits, gt_tensor target,
                                const gt_cross_entropy_options *options);
/* The mean over the classes of `max(margin - x[label] + x[class], 0) ** power`, in which the label
 * itself counts as 0, times `weight[label]`.
 * @op full @python functional.multi_margin_loss */
gt_tensor gt_multi_margin_loss(gt_tensor x, gt_tensor labels, int64_t power, double margin,
                               gt_tensor weight, gt_reduction reduction);
/* The sum of `max(1 - x[label] + x[class], 0)` over each of a row's labels and each class that is
 * none of them, over C. `labels` has the shape of `x`, and a row's end at its first negative one.
 * @op full @python functional.multilabel_margin_loss */
gt_tensor gt_multilabel_margin_loss(gt_tensor x, gt_tensor labels, gt_reduction reduction);

typedef struct gt_ctc_options {
  size_t size;
  gt_reduction reduction; /* the mean first divides each loss by its target's length */
  int64_t blank;          /* the class that stands for no label */
  bool zero_infinity;     /* a target that its steps are too few for costs 0, and not infinity */
} gt_ctc_options;

/* The connectionist temporal classification loss of `scores` [T, N, C], which come from
 * gt_log_softmax. Sequence i has `steps[i]` of the T, and its labels are the first `lengths[i]` of
 * `targets` [N, S]. It launches several small kernels for each step.
 * @op full @python functional.ctc_loss */
gt_tensor gt_ctc_loss(gt_tensor scores, gt_tensor targets, gt_tensor steps, gt_tensor lengths,
                      const gt_ctc_options *options);

GT_END_DECLS
#endif
