/* Uses every public macro. It is compiled as C11 and as C++, and prints the same in both. */
#include <gestalt.h>
#include <stdio.h>

static void show(gt_tensor t) {
  char text[100];
  gt_describe(t, text, sizeof text);
  puts(text);
}

static void show_options(const gt_pool_options *options) {
  printf("size %d, stride %d %d, padding %d\n", options->size == sizeof *options,
         (int)options->stride[0], (int)options->stride[1], (int)options->padding[0]);
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  size_t rows = 2;
  int columns = 3;
  gt_placement mesh = gt_placement_create(GT_CPU, GT_SHAPE(1, 1), NULL);
  gt_tensor x = gt_ones(GT_SHAPE(rows, columns++), GT_F32, GT_ON(mesh, GT_S(rows - 1), GT_B));
  show(x);
  show(gt_sum(x, GT_DIMS(-2), false));
  show(gt_zeros(GT_SCALAR, GT_F64, GT_ON(mesh, GT_P, GT_B)));
  show(gt_zeros(GT_SHAPE(columns), GT_I32, GT_LOCAL(GT_CPU)));
  printf("%g\n", gt_item(gt_sum(gt_clamp(x, gt_scalar(2), GT_NONE), GT_ALL_DIMS, false)));
  show_options(GT_OPTIONS(gt_pool_options, .stride = {4, 5}, .ceil_mode = true));

  /* With both betas at zero, a step moves a weight by the learning rate. */
  gt_tensor w = gt_parameter(gt_ones(GT_SCALAR, GT_F32, GT_LOCAL(GT_CPU)));
  gt_optimizer *adamw =
      gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .lr = 0.25, .beta1 = GT_ZERO, .beta2 = GT_ZERO));
  gt_backward(gt_mul(w, w));
  gt_optimizer_step(adamw);
  printf("%.3f\n", gt_item(w));
  gt_optimizer_destroy(adamw);
  gt_finalize();
  return 0;
}
