/* Multiplies two global f32 tensors under autocast. The product is f16 on a GPU and bf16 on the
 * CPU. Ranks outside the placement make the same calls, and hold no data. */
#include <gestalt.h>

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  gt_device device = gt_default_device();
  gt_placement first_rank = gt_placement_create(device, GT_SHAPE(1), (int[]){0});
  gt_layout layout = GT_ON(first_rank, GT_B);

  gt_tensor a = gt_reshape(gt_arange(0, 6, 1, GT_F32, layout), GT_SHAPE(2, 3));
  gt_tensor b = gt_reshape(gt_arange(0, 12, 1, GT_F32, layout), GT_SHAPE(3, 4));

  gt_autocast_begin(device, GT_DTYPE_DEFAULT);
  gt_tensor product = gt_matmul(a, b);
  gt_autocast_end();

  gt_print(product);
  gt_finalize();
  return 0;
}
