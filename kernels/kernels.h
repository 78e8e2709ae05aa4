/* Arithmetic on local arrays: one interface, with a CPU and a CUDA back end.
 *
 * What holds for every kernel, unless its own comment says otherwise:
 * - Its arguments have been checked. An optional one is NULL when absent.
 * - Any size may be 0, and an array may have more than 2^32 elements. An array's address is
 *   aligned to its element and no further.
 * - It writes every element of its outputs, which do not overlap its inputs.
 * - f16 and bf16 are computed in f32. The "statistics dtype" is dtype_compute of the input's.
 * - On CUDA it launches on gpu.stream, never waits for the device except to time algorithms for a
 *   new shape, and can be captured in a graph. Workspace comes from storage_create.
 * - It obeys `settings` (runtime/settings.h).
 * - It fails by raising an error and returning. A bad index is a fault (runtime/fault.h). */
#ifndef KERNELS_KERNELS_H
#define KERNELS_KERNELS_H

#include "kernels/attention.h"
#include "kernels/indexing.h"
#include "kernels/loss.h"
#include "kernels/map.h"
#include "kernels/matmul.h"
#include "kernels/norm.h"
#include "kernels/optimizer.h"
#include "kernels/random.h"
#include "kernels/reduce.h"
#include "kernels/require.h"
#include "kernels/sorting.h"

GT_BEGIN_DECLS

#define EACH_KERNEL(X)                                                                             \
  X(map)                                                                                           \
  X(arange)                                                                                        \
  X(random)                                                                                        \
  X(dropout)                                                                                       \
  X(reduce)                                                                                        \
  X(softmax)                                                                                       \
  X(softmax_backward)                                                                              \
  X(cumsum)                                                                                        \
  X(require)                                                                                       \
  X(scan)                                                                                          \
  X(sort)                                                                                          \
  X(search)                                                                                        \
  X(topk)                                                                                          \
  X(gather)                                                                                        \
  X(scatter_add)                                                                                   \
  X(scatter)                                                                                       \
  X(locate)                                                                                        \
  X(nonzero)                                                                                       \
  X(matmul)                                                                                        \
  X(weight_gradient)                                                                               \
  X(norm)                                                                                          \
  X(norm_backward)                                                                                 \
  X(cross_entropy)                                                                                 \
  X(cross_entropy_merge)                                                                           \
  X(cross_entropy_backward)                                                                        \
  X(attention)                                                                                     \
  X(attention_backward)                                                                            \
  X(squared_norm)                                                                                  \
  X(update)

/* kernel_NAME is what callers use. It runs cpu_NAME or cuda_NAME. */
#define DECLARE_KERNEL(name)                                                                       \
  void kernel_##name(gt_device device, const name##_args *args);                                   \
  void cpu_##name(const name##_args *args);                                                        \
  void cuda_##name(const name##_args *args);
EACH_KERNEL(DECLARE_KERNEL)
/* The headers that this one does not include declare theirs in the same way. */

/* Common maps. `from` has the shape of `to`, and any strides and dtype. */
void array_copy(const array *to, const array *from);
void array_fill(const array *to, double value);

GT_END_DECLS
#endif
