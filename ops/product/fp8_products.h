/* The three products of a linear layer in FP8. Their factors are u8 with a scale each, or else bf16
 * with none, which the kernel then scales by blocks. */
#ifndef OPS_PRODUCT_FP8_PRODUCTS_H
#define OPS_PRODUCT_FP8_PRODUCTS_H

#include "engine/op.h"

enum { FP8_A, FP8_B, FP8_BIAS, FP8_A_SCALE, FP8_B_SCALE, FP8_INPUTS };

typedef struct fp8_factor {
  gt_tensor elements, scale;
} fp8_factor;

/* With the inputs above. It needs a `backward`, and a name in the autocast table. */
bool fp8_product_infer(const op_call *call, layout_rule *rule);
void fp8_product_describe(const op_run *run, recipe *r);
#define FP8_PRODUCT_OP                                                                             \
  .inputs = FP8_INPUTS, .optional = INPUT(FP8_BIAS) | INPUT(FP8_A_SCALE) | INPUT(FP8_B_SCALE),     \
  .no_gradient = INPUT(FP8_A_SCALE) | INPUT(FP8_B_SCALE), .infer = fp8_product_infer,              \
  .strided_rows = true

gt_tensor fp8_input_gradient(fp8_factor dy, fp8_factor weight);
/* It adds to `existing` where it can. */
gt_tensor fp8_weight_gradient(fp8_factor dy, fp8_factor x, gt_dtype dtype, gt_tensor existing);

#endif
