/* Small programs whose costs can be worked out by hand. The argument chooses one. */
#include "gestalt.h"

#include <stdio.h>
#include <string.h>

static gt_placement square(void) {
  return gt_placement_create(gt_default_device(), GT_SHAPE(2, 2), NULL);
}

static void product(void) {
  gt_tensor a = gt_ones(GT_SHAPE(64, 128), GT_F32, GT_ON(square(), GT_S(0), GT_S(1)));
  gt_tensor b = gt_ones(GT_SHAPE(128, 16), GT_F32, GT_ON(square(), GT_B, GT_S(0)));
  gt_tensor reduced = gt_to_global(gt_matmul(a, b), GT_ON(square(), GT_S(0), GT_B));
  gt_to_global(reduced, GT_ON(square(), GT_B, GT_B));
}

static void attention(void) {
  gt_layout here = GT_LOCAL(gt_default_device());
  gt_tensor x = gt_parameter(gt_ones(GT_SHAPE(2, 10, 3, 8), GT_F32, here));
  gt_tensor out =
      gt_attention(x, x, x, GT_OPTIONS(gt_attention_options, .mask = GT_CAUSAL_FROM_TOP_LEFT));
  gt_backward(gt_sum(out, GT_ALL_DIMS, false));
}

/* Four layers of causal attention, with the sequence split over all ranks. */
static void split_sequence(int64_t key_heads) {
  enum { LAYERS = 4, TOKENS = 1 << 15, HEADS = 32, SIZE = 128 };
  const gt_layout split = GT_ON(gt_placement_all(gt_default_device()), GT_S(1));
  gt_tensor x = gt_ones(GT_SHAPE(1, TOKENS, HEADS, SIZE), GT_BF16, split);
  for (int layer = 0; layer < LAYERS; layer++) {
    gt_tensor key = gt_ones(GT_SHAPE(1, TOKENS, key_heads, SIZE), GT_BF16, split);
    gt_set_requires_grad(key, true);
    x = gt_attention(x, key, gt_neg(key),
                     GT_OPTIONS(gt_attention_options, .mask = GT_CAUSAL_FROM_TOP_LEFT));
  }
  gt_backward_with(x, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(x)));
}

static void by_heads(void) {
  split_sequence(32);
}

static void in_pieces(void) {
  split_sequence(2);
}

/* The peak is reset on the way, which the summary must see through. */
static void terabytes(void) {
  gt_device device = gt_default_device();
  gt_shape shape = GT_SHAPE((1 << 20) + 1, 1 << 20);
  gt_release(gt_zeros(shape, GT_F32, GT_ON(gt_placement_all(device), GT_S(0))));
  gt_memory_reset_peak(device);
}

static void refuse_to_run(const gt_kernel_call *call) {
  (void)call;
  puts("a kernel ran");
}

static void reads(void) {
  float values[] = {1, 2, 3};
  gt_device device = gt_default_device();
  gt_tensor borrowed = gt_borrow(values, GT_SHAPE(3), GT_F32, device, NULL);
  gt_tensor joined = gt_to_global(borrowed, GT_ON(gt_placement_all(device), GT_S(0)));
  const gt_op *own = gt_op_define(GT_OPTIONS(gt_op_options, .name = "own", .factors = "...->...",
                                             .cpu = refuse_to_run, .cuda = refuse_to_run));
  gt_op_apply(own, &joined, NULL, &joined);
  gt_tensor small = gt_from_host(values, GT_SHAPE(3), GT_F32, GT_LOCAL(device));
  gt_barrier();
  gt_to_host(small, GT_F32, values, sizeof values);
  printf("rank %d of %d on %s: %d elements, sum %g, values %g %g %g\n", gt_rank(), gt_world_size(),
         gt_device_name(device), (int)gt_size(joined, 0),
         gt_item(gt_sum(joined, GT_ALL_DIMS, false)), values[0], values[1], values[2]);
  gt_print(small);
}

static gt_tensor gather(void *context) {
  return gt_to_global(*(gt_tensor *)context, GT_ON(square(), GT_B, GT_B));
}

static void graph(void) {
  gt_tensor x = gt_ones(GT_SHAPE(8), GT_F32, GT_ON(square(), GT_B, GT_S(0)));
  gt_graph *step = gt_graph_create(gather, &x);
  for (int i = 0; i < 5; i++)
    gt_graph_run(step);
}

static void lending(void) {
  gt_shard shard;
  gt_shard_of(gt_ones(GT_SHAPE(3), GT_F32, GT_LOCAL(GT_CPU)), NULL, &shard);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } PROGRAMS[] = {{"product", product},   {"attention", attention}, {"terabytes", terabytes},
                  {"reads", reads},       {"graph", graph},         {"lending", lending},
                  {"by_heads", by_heads}, {"in_pieces", in_pieces}};
  gt_init(&argc, &argv);
  for (size_t i = 0; argc > 1 && i < sizeof PROGRAMS / sizeof *PROGRAMS; i++)
    if (!strcmp(argv[1], PROGRAMS[i].name))
      PROGRAMS[i].run();
  gt_finalize();
  return 0;
}
