/* Windows that slide over the last one, two or three dimensions of [N, C, ...], as in PyTorch:
 * pools, interpolation, and the columns of a convolution. `window` or `sizes` has a number for each
 * of those dimensions. A split of one of them moves to the batch or the channels. */
#ifndef GESTALT_WINDOWS_H
#define GESTALT_WINDOWS_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Each list has a number for each dimension of the window, or one for all. */
typedef struct gt_window_options {
  size_t size;
  gt_shape stride;   /* for a pool, the window's size; otherwise 1 */
  gt_shape padding;  /* on each side: for a pool, at most half of the window */
  gt_shape dilation; /* 1; not for an average */
  /* For a pool. */
  bool ceil_mode;       /* keep a last window that hangs over the edge */
  bool exclude_padding; /* an average divides by the number of real elements */
  double divisor;       /* an average divides by this instead */
} gt_window_options;

/* The mean of each window of floats.
 * @op follow @python functional.avg_pool3d */
gt_tensor gt_avg_pool(gt_tensor x, gt_shape window, const gt_window_options *options);
/* The largest value in each window of floats. If `places` is not NULL, it gets their row-major
 * positions within their channel, as i64. In 2-D and without those, gt_max_pool2d is faster.
 * @op follow @python functional.max_pool3d */
gt_tensor gt_max_pool(gt_tensor x, gt_shape window, const gt_window_options *options,
                      gt_tensor *places);
/* The sum of `x` to the power `order` over each window, to the power 1 / `order`.
 * @op follow @python functional.lp_pool2d */
gt_tensor gt_lp_pool(gt_tensor x, double order, gt_shape window, const gt_window_options *options);

/* Averages down to `sizes`, with the windows of gt_adaptive_avg_pool2d.
 * @op follow @python functional.adaptive_avg_pool3d */
gt_tensor gt_adaptive_avg_pool(gt_tensor x, gt_shape sizes);
/* The same for gt_max_pool.
 * @op follow @python functional.adaptive_max_pool2d */
gt_tensor gt_adaptive_max_pool(gt_tensor x, gt_shape sizes, gt_tensor *places);

typedef enum gt_interpolation {
  GT_INTERPOLATE_NEAREST = 0,       /* the input that an output's first corner falls in */
  GT_INTERPOLATE_NEAREST_EXACT = 1, /* the one that its centre falls in */
  GT_INTERPOLATE_LINEAR = 2,
  GT_INTERPOLATE_CUBIC = 3,
} gt_interpolation;

typedef struct gt_interpolate_options {
  size_t size;
  gt_interpolation mode;
  bool align_corners; /* the centres of the corner elements stay in place, and not their edges */
  bool antialias;     /* the filter widens as the image shrinks */
  /* The factors that the sizes were rounded from. By default, each is the ratio of the sizes. */
  double depth_scale, height_scale, width_scale;
} gt_interpolate_options;

/* Resizes `x` to `sizes`. The nearest modes take any dtype, and the others floats.
 * @op follow @python functional.interpolate */
gt_tensor gt_interpolate(gt_tensor x, gt_shape sizes, const gt_interpolate_options *options);

/* From [N, C, H, W] to [N, C * the window's elements, windows]: each window becomes a column.
 * @op follow @python functional.unfold */
gt_tensor gt_image_to_columns(gt_tensor x, gt_shape window, const gt_window_options *options);
/* The reverse, to the height and width of `image`. Where windows overlap, it adds them.
 * @op follow @python functional.fold */
gt_tensor gt_columns_to_image(gt_tensor columns, gt_shape image, gt_shape window,
                              const gt_window_options *options);

GT_END_DECLS
#endif
