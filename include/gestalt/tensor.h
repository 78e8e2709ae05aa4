/* Tensor handles, the scopes that own them, and reading tensors. */
#ifndef GESTALT_TENSOR_H
#define GESTALT_TENSOR_H

#include "gestalt/placement.h"

GT_BEGIN_DECLS

/* A handle, passed by value. Using one after its release is an error, never a wild access. The
 * fields are private. */
typedef struct gt_tensor {
  uint64_t id;
  uint64_t payload;
} gt_tensor;

/* Stands for an optional tensor that is left out. A zeroed handle is the same. */
#define GT_NONE (GT_PRIVATE_LITERAL(gt_tensor){0, 0})

/* Local. True of GT_NONE, and of what a failed call gives. */
bool gt_is_null(gt_tensor t);

/* Scopes are local, and nest. The innermost one owns each new handle and releases it at its end.
 * With no scope open, the caller releases handles, or gt_finalize does. */
typedef struct gt_scope {
  uint64_t id;
} gt_scope;

gt_scope gt_scope_begin(void);
/* Also ends any scope still open inside it. */
void gt_scope_end(gt_scope scope);
/* Ends the scope, but passes `result` on to the scope around it. */
gt_tensor gt_scope_return(gt_scope scope, gt_tensor result);

/* Local. Takes the handle out of its scope, until gt_release, and gives it back. */
gt_tensor gt_retain(gt_tensor t);
/* Local. Releases any handle now. A null one is ignored. */
void gt_release(gt_tensor t);

/* Local. The shape is that of the whole tensor.
 * @python Tensor.shape */
gt_shape gt_shape_of(gt_tensor t);
int64_t gt_size(gt_tensor t, int64_t dim);
/* @python Tensor.dtype */
gt_dtype gt_dtype_of(gt_tensor t);
/* @python Tensor.sbp */
gt_layout gt_layout_of(gt_tensor t);

/* Local. Writes a line such as "[2, 4] f16 B on cuda [0]", as snprintf does. */
int gt_describe(gt_tensor t, char *text, size_t capacity);

/* Local. Starts the kernels that compute `t`, if it is still pending (docs/fusion.md), and does not
 * wait for them. No result depends on this: it is for timing a result that nothing reads.
 * @python gestalt.evaluate */
bool gt_evaluate(gt_tensor t);

/* Reading gives the whole value on every rank of the job, and waits for the device. */

/* The one element. NaN if the call fails.
 * @python Tensor.item */
double gt_item(gt_tensor t);
/* Fills `data`, which has room for `bytes`, with the elements in row-major order, as `dtype` (by
 * default the tensor's own).
 * @python Tensor.numpy */
bool gt_to_host(gt_tensor t, gt_dtype dtype, void *data, size_t bytes);
/* Prints the values and the description: on rank 0, or on this rank if the tensor is local. Long
 * dimensions are shortened. */
bool gt_print(gt_tensor t);

GT_END_DECLS
#endif
