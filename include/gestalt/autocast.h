/* Mixed precision. No function here communicates, but ranks must make the same calls. */
#ifndef GESTALT_AUTOCAST_H
#define GESTALT_AUTOCAST_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Opens a scope for tensors on one device type. The dtype is f16 or bf16, by default f16 on cuda
 * and bf16 on cpu. f64 and integer tensors are left alone. Scopes nest up to 64 deep.
 * @python gestalt.autocast */
bool gt_autocast_begin(gt_device device, gt_dtype dtype);

/* Which elements of an operand share a scale in FP8. */
typedef enum gt_fp8_scaling {
  GT_FP8_PER_TENSOR = 0, /* all of them, on whatever ranks they lie */
  GT_FP8_PER_BLOCK = 1,  /* each 128 along the dimension that a product sums over */
} gt_fp8_scaling;

typedef struct gt_fp8_options {
  size_t size;
  gt_fp8_scaling scaling;
} gt_fp8_options;

/* Opens a bf16 scope in which linear layers multiply in FP8, forward and backward. A layer stays in
 * bf16 if its weight is among `exempt`, or has a size that is not a multiple of 16. The CPU
 * emulates FP8. A GPU that lacks it uses bf16, and warns once.
 * @python gestalt.autocast */
bool gt_autocast_begin_fp8(gt_device device, const gt_tensor *exempt, int count,
                           const gt_fp8_options *options);
/* Opens a scope that switches autocast off for one device type. */
bool gt_autocast_begin_disabled(gt_device device);
bool gt_autocast_end(void);
/* GT_DTYPE_DEFAULT if autocast is off. */
gt_dtype gt_autocast_dtype(gt_device device);

/* What becomes of an op's float inputs in a scope. */
typedef enum gt_autocast_policy {
  GT_AUTOCAST_FOLLOW = 0, /* the widest among them */
  GT_AUTOCAST_LOW = 1,    /* the scope's dtype */
  GT_AUTOCAST_KEEP = 2,   /* unchanged; a norm works in f32 inside */
  GT_AUTOCAST_FULL = 3,   /* f32 */
} gt_autocast_policy;

/* The table has a row for each op, under its name without "gt_". This gives the name in a row, and
 * NULL past the last. */
const char *gt_autocast_op_name(int index);
/* An unknown name is an error. */
gt_autocast_policy gt_autocast_policy_of(const char *op);
bool gt_autocast_set_policy(const char *op, gt_autocast_policy policy);
/* Whether an op runs in FP8 in a scope that asks for it. Only one whose policy is LOW does. */
bool gt_autocast_takes_fp8(const char *op);

GT_END_DECLS
#endif
