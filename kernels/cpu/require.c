#include "kernels/kernels.h"

void cpu_require(const require_args *args) {
  size_t count = array_bytes(args->holds);
  if (count > 0 && memchr(memcpy(args->out->data, args->holds->data, count), false, count))
    fault_report(fault_record(GT_CPU), args->kind, 0, 0);
}
