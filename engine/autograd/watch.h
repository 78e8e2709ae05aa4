/* Giving a tensor hooks, and showing them its gradient. */
#ifndef ENGINE_AUTOGRAD_WATCH_H
#define ENGINE_AUTOGRAD_WATCH_H

#include "engine/autograd/hook.h"
#include "engine/autograd/node.h"

/* Raises an error and gives NULL unless the handle is of a tensor that needs a gradient. */
hook *watch(const char *caller, gt_tensor t, hook model);

/* Gives *gradient its owner's dtype and layout, as a tensor that the program may keep or write to.
 */
bool gradient_hand_over(tensor **gradient, const tensor_record *owner, const char *op_name);

/* Shows the hooks of one output its gradient, which they may replace. */
bool hooks_run(hook *const *chain, int output, tensor **gradient, const tensor_record *owner);

#endif
