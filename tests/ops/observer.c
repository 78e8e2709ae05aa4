#include "tests/ops/observer.h"

#include "engine/autograd/tape.h"
#include "engine/op_plan.h"

#include <dlfcn.h>

void (*op_observer)(const op *definition);

/* The library's own function of this name, after the observer has seen the op. */
#define REAL(function, definition)                                                                 \
  (op_observer ? op_observer(definition) : (void)0,                                                \
   (__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

const op_plan *op_plan_for(const op_call *call, tensor *const *inputs) {
  return REAL(op_plan_for, call->op)(call, inputs);
}

gt_placement op_placement(const op_call *call, tensor *const *inputs) {
  return REAL(op_placement, call->op)(call, inputs);
}

gt_tensor tape_record_unary(const op *definition, const void *attributes, tensor *input,
                            tensor *output) {
  return REAL(tape_record_unary, definition)(definition, attributes, input, output);
}
