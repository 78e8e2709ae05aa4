/* What the files of a mixture of experts share. */
#ifndef OPS_EXPERTS_EXPERTS_H
#define OPS_EXPERTS_EXPERTS_H

#include "engine/routed.h"
#include "ops/common.h"

/* The inputs of a mixture. The last two are only its gradient's. */
enum { TOKENS, CHOICES, WEIGHTS, GATE_UP, DOWN, MIXTURE_INPUTS, RESULT_GRADIENT = 5, KEPT_BEFORE };
/* The outputs of its gradient. The largest is first, since only that one can be added to. */
enum { GATE_UP_GRADIENT, DOWN_GRADIENT, TOKENS_GRADIENT, WEIGHTS_GRADIENT };

/* The attributes of both. */
typedef struct mixture {
  int32_t activation;          /* a map_function */
  int32_t keeps;               /* the forward pass gives the gate's input as a second output */
  int32_t needs[MOST_OUTPUTS]; /* which gradients are wanted */
  int32_t gradient_dtypes[2];  /* of gate_up and down; by default that of the tokens */
} mixture;

/* The op itself. `before` gets its second output, or GT_NONE. */
gt_tensor mixture_apply(const mixture *m, const gt_tensor *inputs, gt_tensor *before);
/* Its gradient. `needs` and `din` go by input, and gate_up's may be added to `existing`. */
void mixture_gradients(mixture m, const gt_tensor *inputs, const bool *needs, gt_tensor existing,
                       gt_tensor *din);
extern const routed_form MIXTURE_BY_ROUTING;

/* One rank's arithmetic, for an op with the inputs above. */
void mixture_run(const op_run *run);
void mixture_gradient_run(const op_run *run);

/* GT_F32 for an f32 parameter, or a cast or view of one. Otherwise GT_DTYPE_DEFAULT. */
gt_dtype weight_gradient_dtype(const tensor *weight);

#endif
