#include "autocast/autocast.h"

#include "runtime/dtype.h"
#include "runtime/error.h"

enum { DEEPEST = 64 };

autocast_state autocast;
static autocast_state outer[DEEPEST];
static int depth;

static bool open_scope(gt_device device, gt_dtype dtype) {
  if (device != GT_CPU && device != GT_CUDA)
    return gt_fail("gt_autocast_begin: %d is not a device. Use GT_CPU or GT_CUDA", device);
  if (depth == DEEPEST)
    return gt_fail("gt_autocast_begin: scopes nest at most %d deep. Is a gt_autocast_end missing?",
                   DEEPEST);
  outer[depth++] = autocast;
  autocast.dtype[device] = dtype;
  autocast.fp8[device] = NULL;
  return true;
}

bool gt_autocast_begin(gt_device device, gt_dtype dtype) {
  if (dtype == GT_DTYPE_DEFAULT)
    dtype = device == GT_CUDA ? GT_F16 : GT_BF16;
  if (!dtype_is_half(dtype))
    return gt_fail("gt_autocast_begin: the dtype must be f16 or bf16, not %s",
                   gt_dtype_name(dtype));
  return open_scope(device, dtype);
}

bool gt_autocast_begin_disabled(gt_device device) {
  return open_scope(device, GT_DTYPE_DEFAULT);
}

bool gt_autocast_end(void) {
  if (depth == 0)
    return gt_fail("gt_autocast_end: no autocast scope is open");
  autocast = outer[--depth];
  return true;
}

gt_dtype gt_autocast_dtype(gt_device device) {
  return device == GT_CPU || device == GT_CUDA ? autocast.dtype[device] : GT_DTYPE_DEFAULT;
}
