/* The parameter gradients of a linear layer in bf16. Its tensors are x and dy. */
#include "bench/bench.h"

#include <inttypes.h>

static tensors gemm_only(tensors in, const void *context) {
  (void)context;
  return (tensors){{gt_matmul(gt_transpose(in.at[1], 0, 1), in.at[0])}};
}

static tensors with_bias(tensors in, const void *context) {
  (void)context;
  tensors out = {0};
  out.at[0] = gt_matmul_bias_add_grad(in.at[1], in.at[0], &out.at[1]);
  return out;
}

static void row(int64_t rows, int64_t inputs, int64_t outputs) {
  gt_scope scope = gt_scope_begin();
  kernel k = {gemm_only, .set_count = 8};
  for (int set = 0; set < k.set_count; set++) {
    k.sets[set].at[0] = random_rows(GT_SHAPE(rows, inputs));
    k.sets[set].at[1] = random_rows(GT_SHAPE(rows, outputs));
  }

  tensors bare;
  tensors both;
  double gemm_ms = kernel_ms(&k, &bare);
  k.run = with_bias;
  double both_ms = kernel_ms(&k, &both);
  tensors wide = {{gt_cast(k.sets[0].at[0], GT_F32), gt_cast(k.sets[0].at[1], GT_F32)}};
  gt_tensor dw = gemm_only(wide, NULL).at[0];
  check("the bare weight gradient", bare.at[0], dw, BF16_TOLERANCE);
  check("the weight gradient", both.at[0], dw, BF16_TOLERANCE);
  check("the bias gradient", both.at[1], gt_sum(wide.at[1], GT_DIMS(0), false), BF16_TOLERANCE);

  report("linear_weight_and_bias_grad",
         "'shape': [%" PRId64 ", %" PRId64 ", %" PRId64 "], 'gemm_only_us': %.5g, "
         "'with_bias_us': %.5g",
         rows, inputs, outputs, gemm_ms * 1e3, both_ms * 1e3);
  gt_scope_end(scope);
}

void bench_linear(void) {
  static const int64_t shapes[][3] = {
      {16384, 768, 3072}, {16384, 3072, 768}, {8192, 4096, 4096}, {6912, 512, 256}};
  const int64_t shrink = bench.small ? 128 : 1;
  for (int i = 0; i < COUNT_OF(shapes); i++)
    row(shapes[i][0] / shrink, shapes[i][1] / shrink, shapes[i][2] / shrink);
}
