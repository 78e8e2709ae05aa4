/* Matrix products, and the functions that neural networks are made of. They take floats. */
#ifndef GESTALT_FUNCTIONAL_H
#define GESTALT_FUNCTIONAL_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* The matrix product, as torch.matmul. Leading dimensions are batches and broadcast, and either
 * side may be a vector.
 * @op low @python matmul(input, other) */
gt_tensor gt_matmul(gt_tensor a, gt_tensor b);

/* The outer product [M, N] of the vectors `a` [M] and `b` [N], of any dtypes.
 * @op follow @python outer(input, vec2) */
gt_tensor gt_outer(gt_tensor a, gt_tensor b);

/* `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out], which may be
 * GT_NONE.
 * @op low @fp8 @python functional.linear(input, weight, bias=None) */
gt_tensor gt_linear(gt_tensor x, gt_tensor weight, gt_tensor bias);

typedef enum gt_activation {
  GT_ACTIVATION_NONE = 0,
  GT_ACTIVATION_RELU = 1,
  GT_ACTIVATION_GELU = 2,
  GT_ACTIVATION_GELU_TANH = 3,
  GT_ACTIVATION_SILU = 4,
} gt_activation;

/* gt_linear and an activation, in one pass where that is faster.
 * @op low @fp8 @python functional.linear_activation */
gt_tensor gt_linear_activation(gt_tensor x, gt_tensor weight, gt_tensor bias,
                               gt_activation activation);

/* The parameter gradients of gt_linear, from dy [..., out] and x [..., in]. Gives dw [out, in], and
 * sets *db [out] if `db` is not NULL. With rows split, both are P.
 * @op low */
gt_tensor gt_matmul_bias_add_grad(gt_tensor dy, gt_tensor x, gt_tensor *db);

typedef struct gt_norm_options {
  size_t size;
  double epsilon; /* 1e-5 */
  int64_t dims;   /* how many trailing dimensions are normalised: those of the weight, or else 1 */
} gt_norm_options;

/* The weight and bias have the shape of the normalised dimensions, and may be GT_NONE. The result
 * has the dtype of x.
 * @op keep @python functional.layer_norm */
gt_tensor gt_layer_norm(gt_tensor x, gt_tensor weight, gt_tensor bias,
                        const gt_norm_options *options);
/* The same for `x` over its root mean square, with no mean taken off and no bias.
 * @op keep @python functional.rms_norm */
gt_tensor gt_rms_norm(gt_tensor x, gt_tensor weight, const gt_norm_options *options);

/* A residual add and a norm in one pass. Replaces *stream with a new handle, to *stream + branch in
 * the stream's dtype, and gives the norm of that. Under autocast the norm has the scope's dtype,
 * ready for a matrix product. With GT_NONE for the branch, *stream keeps its value.
 * @op keep @python functional.add_layer_norm */
gt_tensor gt_add_layer_norm(gt_tensor *stream, gt_tensor branch, gt_tensor weight, gt_tensor bias,
                            const gt_norm_options *options);
/* The same with gt_rms_norm.
 * @op keep @python functional.add_rms_norm */
gt_tensor gt_add_rms_norm(gt_tensor *stream, gt_tensor branch, gt_tensor weight,
                          const gt_norm_options *options);

/* Zeros each element with this probability, and scales the rest up to match. The mask is the same
 * on every layout and device.
 * @op follow @python functional.dropout */
gt_tensor gt_dropout(gt_tensor x, double probability);
/* The same with a mask that varies only along the first `dims` dimensions. With 2, it drops whole
 * channels.
 * @op follow @python functional.dropout2d */
gt_tensor gt_feature_dropout(gt_tensor x, double probability, int64_t dims);
/* As gt_feature_dropout, but for SELU: it keeps a mean of 0 and a variance of 1.
 * @op follow @python functional.alpha_dropout */
gt_tensor gt_alpha_dropout(gt_tensor x, double probability, int64_t dims);

typedef enum gt_rotary_pairing {
  GT_ROTARY_HALVES = 0,      /* i with i + R / 2, as in Llama */
  GT_ROTARY_INTERLEAVED = 1, /* 2 i with 2 i + 1, as in GPT-J */
} gt_rotary_pairing;

/* Rotates pair i of the last dimension of x by the angle positions * frequencies[i].
 * `frequencies` is [R / 2], and elements from R on are left as they are. `positions` broadcasts to
 * the other dimensions of x: it is [M, 1] for an x of [B, M, H, K].
 * @op keep @python functional.rotary_embedding */
gt_tensor gt_rotary_embedding(gt_tensor x, gt_tensor frequencies, gt_tensor positions,
                              gt_rotary_pairing pairing);

typedef enum gt_reduction {
  GT_REDUCE_MEAN = 0,
  GT_REDUCE_SUM = 1,
  GT_REDUCE_NONE = 2,
} gt_reduction;

#define GT_IGNORED_LABEL (-100)

typedef struct gt_cross_entropy_options {
  size_t size;
  gt_reduction reduction;  /* the mean is over the targets that count, by their class weights */
  gt_tensor class_weights; /* [C]; they get no gradient */
  double label_smoothing;
  bool use_ignore_index; /* if false, GT_IGNORED_LABEL is the label that does not count */
  int64_t ignore_index;
} gt_cross_entropy_options;

/* logits [..., C], with the classes last, and i32 or i64 labels [...]. Split classes are never
 * gathered. f16 and bf16 logits give an f32 loss.
 * @op full @python functional.cross_entropy */
gt_tensor gt_cross_entropy(gt_tensor logits, gt_tensor labels,
                           const gt_cross_entropy_options *options);

/* gt_cross_entropy of gt_linear(x, weight), which holds the logits of only a few rows at a time.
 * Fusion does the same for those two calls, where the logits are many.
 * @op low @python functional.linear_cross_entropy */
gt_tensor gt_linear_cross_entropy(gt_tensor x, gt_tensor weight, gt_tensor labels,
                                  const gt_cross_entropy_options *options);

/* The squared difference of `x` and `target`, which have one shape.
 * @op full @python functional.mse_loss(input, target, reduction="mean") */
gt_tensor gt_mse_loss(gt_tensor x, gt_tensor target, gt_reduction reduction);
/* The cross entropy between `sigmoid(logits)` and the probabilities `target`, of the same shape.
 * @op full @python functional.binary_cross_entropy_with_logits */
gt_tensor gt_binary_cross_entropy_with_logits(gt_tensor logits, gt_tensor target,
                                              gt_reduction reduction);

GT_END_DECLS
#endif
