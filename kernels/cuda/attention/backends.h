/* The implementations among which cuda_attention and cuda_attention_backward choose. All leave
 * `out` and `lse` as kernels/attention.h says, so the two passes choose independently.
 *
 * Each is called only if query and key both have elements, and after a kernel that reports bad
 * starts and lengths has been launched. It must still make no access out of bounds on them. */
#ifndef KERNELS_CUDA_ATTENTION_BACKENDS_H
#define KERNELS_CUDA_ATTENTION_BACKENDS_H

#include "kernels/attention.h"

GT_BEGIN_DECLS

#ifdef GESTALT_WITH_CUDNN
/* In these two, `backward` is NULL when the question is about the forward pass. */
/* NULL if cuDNN can serve the call, or else why it cannot. */
const char *cudnn_attention_refusal(const attention_args *forward,
                                    const attention_backward_args *backward);
/* Asked only about a call that it can serve. */
bool cudnn_attention_is_faster(const attention_args *forward,
                               const attention_backward_args *backward);
void cudnn_attention(const attention_args *args);
void cudnn_attention_backward(const attention_backward_args *args);
#endif

/* The wgmma and TMA kernels. They give false, having done nothing, for a call or a GPU that they do
 * not serve. */
bool hopper_attention(const attention_args *args);
bool hopper_attention_backward(const attention_backward_args *args);

/* FlashAttention-2 on mma.sync, for f16 and bf16. They give false in the same way. */
bool flash_attention(const attention_args *args);
bool flash_attention_backward(const attention_backward_args *args);

/* These serve every call, without tensor cores. */
void general_attention(const attention_args *args);
void general_attention_backward(const attention_backward_args *args);

/* How many copies of each key head would let the backward pass fill the GPU, and that pass with so
 * many, by way of one of the above. */
int64_t attention_key_copies(const attention_args *args);
void attention_backward_by_copies(const attention_backward_args *args, int64_t copies,
                                  void (*serve)(const attention_backward_args *args));

GT_END_DECLS
#endif
