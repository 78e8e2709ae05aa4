/* Seeing which rank holds what. None of these functions communicates, or reads a tensor's values.
 */
#ifndef GESTALT_SHOW_H
#define GESTALT_SHOW_H

#include "gestalt/weights.h"

GT_BEGIN_DECLS

/* Local. On rank 0, prints a grid of the tensor's shards, each with its ranks and its slice.
 * @python gestalt.show_layout */
bool gt_show_layout(gt_tensor t);
/* Local. On rank 0, prints each parameter and buffer with its layout and its bytes on a rank. They
 * may be only declared.
 * @python gestalt.show_plan */
bool gt_show_plan(const gt_model *model);

typedef enum gt_drawing_format {
  GT_DRAWING_TEXT = 0,
  GT_DRAWING_SVG = 1,
} gt_drawing_format;

/* Local. What gt_show_layout prints, or the same as a picture. The text lasts until the next call
 * of a function in this header.
 * @python gestalt.show_layout */
const char *gt_draw_layout(gt_tensor t, gt_drawing_format format);
/* Local. What gt_show_plan prints, for any tensors. The text lasts as long.
 * @python gestalt.show_plan */
const char *gt_describe_plan(const gt_named_tensor *tensors, int count);

GT_END_DECLS
#endif
