/* One image, with no folder and no workers. */
#include "data/images/recipe.h"
#include "gestalt.h"
#include "runtime/error.h"

#include <stdlib.h>

gt_tensor gt_image_read(const char *path, gt_layout layout,
                        const gt_image_loader_options *options) {
  const char *caller = "gt_image_read";
  recipe r;
  gt_tensor result = gt_zeros(GT_SHAPE(0, CHANNELS, 1, 1), GT_F32, layout); /* checks the layout */
  if (gt_is_null(result))
    return result;
  gt_release(result);
  if ((!path && !gt_fail("%s: the path is NULL", caller)) || !recipe_read(caller, &r, options))
    return GT_NONE;
  workbench bench = {0};
  float *values = checked_calloc((size_t)(CHANNELS * r.resolution * r.resolution), sizeof *values);
  result = GT_NONE;
  if (recipe_prepare(&r, path, (chance){r.seed}, &bench, values))
    result =
        gt_from_host(values, GT_SHAPE(1, CHANNELS, r.resolution, r.resolution), GT_F32, layout);
  else
    gt_fail("%s: cannot use the image %s: %s", caller, path, bench.file.problem);
  free(values);
  workbench_release(&bench);
  return result;
}
