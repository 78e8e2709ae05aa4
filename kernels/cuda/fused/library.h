/* The generated kernels of this process. Each is compiled on a thread of its own, the first time
 * that its form is asked for, and stays loaded, since a captured graph may refer to it. */
#ifndef KERNELS_CUDA_FUSED_LIBRARY_H
#define KERNELS_CUDA_FUSED_LIBRARY_H

#include "kernels/cuda/fused/form.h"

#include <cuda.h>

GT_BEGIN_DECLS

/* NULL until it has been compiled, and for ever if it cannot be. During a capture this waits. */
CUfunction library_find(const fused_form *form);
/* Waits until no thread is compiling. It changes nothing, so any thread may call it. */
void library_wait(void);

GT_END_DECLS
#endif
