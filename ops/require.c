#include "ops/require.h"

static void require_run(const op_run *run) {
  kernel_require(run->device,
                 &(require_args){run->out[0], run->in[0], *(const fault_kind *)run->attributes});
}

static const op REQUIRE = {.name = "require",
                           .operands = "holds",
                           .inputs = 1,
                           .attribute_bytes = sizeof(fault_kind),
                           .factors = "...->...",
                           .run = require_run,
                           .internal = true};

void require_everywhere(gt_tensor holds, fault_kind kind) {
  gt_release(op_apply(&(op_call){.op = &REQUIRE, .in = {holds}, .attributes = &kind}));
}
