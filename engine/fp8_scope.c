/* Opening an autocast scope whose linear layers run in FP8. */
#include "autocast/autocast.h"
#include "engine/handle.h"
#include "kernels/fp8.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "runtime/settings.h"

#include <stdlib.h>

static const char CALLER[] = "gt_autocast_begin_fp8";

static bool is_available(gt_device device, bool by_blocks) {
#ifdef GESTALT_WITH_CUDA
  static bool warned;
  if (device == GT_CUDA && !settings.no_kernels && !cuda_has_fp8(by_blocks)) {
    warn_once(&warned, "autocast: %s, so linear layers run in bf16",
              by_blocks ? "FP8 by blocks needs a Hopper GPU and CUDA 12.9"
                        : "this GPU has no FP8, which needs compute capability 8.9");
    return false;
  }
#endif
  (void)device;
  (void)by_blocks;
  return true;
}

bool gt_autocast_begin_fp8(gt_device device, const gt_tensor *exempt, int count,
                           const gt_fp8_options *options) {
  gt_fp8_options chosen;
  if (count < 0 || (count > 0 && !exempt))
    return gt_fail("%s: it needs a list of the exempt weights, or a count of 0", CALLER);
  uint64_t *serials = checked_calloc((size_t)count, sizeof *serials);
  bool done = true;
  for (int i = 0; done && i < count; i++) {
    const tensor *weight = handle_resolve(CALLER, exempt[i]);
    done = weight != NULL;
    serials[i] = done ? weight->version.writes->serial : 0;
  }
  done = done && options_read(CALLER, &chosen, sizeof chosen, options) &&
         ((unsigned)chosen.scaling <= GT_FP8_PER_BLOCK ||
          gt_fail("%s: %d is not a way of scaling", CALLER, chosen.scaling)) &&
         gt_autocast_begin(device, GT_BF16);
  if (done && is_available(device, chosen.scaling == GT_FP8_PER_BLOCK))
    autocast_use_fp8(device, &(fp8_scope){chosen.scaling == GT_FP8_PER_BLOCK, count, serials});
  free(serials);
  return done;
}
