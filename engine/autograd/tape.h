/* Recording ops on the tape, for a later backward pass. */
#ifndef ENGINE_AUTOGRAD_TAPE_H
#define ENGINE_AUTOGRAD_TAPE_H

#include "engine/autograd/node.h"

extern bool tape_recording, backward_under_way;

/* Whether a call of this op on these inputs is to be recorded. */
bool tape_wants(const op *definition, tensor *const *inputs);
/* `used` has the inputs as the kernel took them, and NULL means as they are. There are MOST_OUTPUTS
 * outputs, some of them NULL. */
void tape_record(const op *definition, const void *attributes, tensor *const *inputs,
                 const global *const *used, tensor *const *outputs);
/* For an op that saves other tensors than its own: MOST_SAVED of them, some NULL. Gives a reference
 * to the node. */
node *tape_record_saving(const op *definition, const void *attributes, tensor *const *inputs,
                         tensor *const *outputs, tensor *const *saved);
/* For an op of one input and one output that is not on the op path. Gives the output's handle. */
gt_tensor tape_record_unary(const op *definition, const void *attributes, tensor *input,
                            tensor *output);

#endif
