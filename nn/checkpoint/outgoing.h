/* Tensors on their way to a file. */
#ifndef NN_CHECKPOINT_OUTGOING_H
#define NN_CHECKPOINT_OUTGOING_H

#include "nn/checkpoint/weights.h"
#include "sbp/global.h"

typedef struct outgoing {
  stored_tensor stored; /* whose name is the caller's */
  const global *value;
  int position; /* in the caller's list */
} outgoing;

/* Checks the tensors, and gives them in the order of writing, in a list that the caller frees; or
 * NULL. Floats take `dtype` if it is given. From `first_state` on, they are optimiser state. */
outgoing *outgoing_list(const char *caller, const gt_named_tensor *tensors, int count,
                        int first_state, gt_dtype dtype);

/* Collective. Gives `writer` the whole tensor, dense, in host memory that nothing else can change.
 * The other ranks get no memory. */
bool outgoing_collect(const char *caller, const outgoing *item, int writer, global *whole);

/* Collective, before anything is written. Ends the job unless all ranks are saving these tensors.
 */
void outgoing_agree(const char *caller, const outgoing *list, int count);

#endif
