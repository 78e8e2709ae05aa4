/* Layer norm and RMS norm in bf16. Their tensors are x, the weight, the bias and the output's
 * gradient. */
#include "bench/bench.h"

#include <inttypes.h>

static tensors forward(tensors in, const void *context) {
  (void)context;
  return (tensors){{gt_layer_norm(in.at[0], in.at[1], in.at[2], NULL)}};
}

static tensors forward_and_backward(tensors in, const void *context) {
  return differentiate(forward(in, context).at[0], in.at[3], in, 3);
}

/* By the definition, in f32. */
static tensors reference(tensors in) {
  for (int i = 0; i < 3; i++)
    in.at[i] = widened_leaf(in.at[i]);
  gt_tensor centred = gt_sub(in.at[0], gt_mean(in.at[0], GT_DIMS(1), true));
  gt_tensor variance = gt_mean(gt_mul(centred, centred), GT_DIMS(1), true);
  gt_tensor unit = gt_mul(centred, gt_rsqrt(gt_add(variance, gt_scalar(1e-5))));
  gt_tensor y = gt_add(gt_mul(unit, in.at[1]), in.at[2]);
  return differentiate(y, gt_cast(in.at[3], GT_F32), in, 3);
}

static void row(int64_t columns) {
  static const char *const names[] = {"layer norm's output", "layer norm's dx", "layer norm's dw",
                                      "layer norm's db"};
  const gt_shape shape = GT_SHAPE(bench.small ? 3 : (1 << 26) / columns, columns);
  gt_scope scope = gt_scope_begin();
  gt_tensor weight = gt_parameter(gt_randn(GT_SHAPE(columns), GT_BF16, broadcast()));
  gt_tensor bias = gt_parameter(gt_randn(GT_SHAPE(columns), GT_BF16, broadcast()));
  kernel k = {forward, .set_count = 2};
  for (int set = 0; set < k.set_count; set++) {
    gt_tensor x = gt_parameter(random_rows(shape));
    k.sets[set] = (tensors){{x, weight, bias, random_rows(shape)}};
  }

  tensors y;
  tensors all;
  double forward_ms = kernel_ms(&k, &y);
  k.run = forward_and_backward;
  double backward_ms = kernel_ms(&k, &all) - forward_ms;
  tensors expected = reference(k.sets[0]);
  check(names[0], y.at[0], expected.at[0], BF16_TOLERANCE);
  for (int i = 0; i < 4; i++)
    check(names[i], all.at[i], expected.at[i], BF16_TOLERANCE);

  double count = (double)(shape.dims[0] * columns);
  report("layer_norm", "'cols': %" PRId64 ", 'forward_tb_per_s': %.5g, 'backward_tb_per_s': %.5g",
         columns, 4 * count / forward_ms / 1e9, 6 * count / backward_ms / 1e9);
  gt_scope_end(scope);
}

/* As models write it, in f32 between two casts. */
static tensors rms_forward_and_backward(tensors in, const void *by_hand) {
  gt_tensor x = gt_cast(in.at[0], GT_F32);
  gt_tensor y;
  if (by_hand) {
    gt_tensor squares = gt_mean(gt_pow(x, gt_scalar(2)), GT_DIMS(-1), true);
    gt_tensor unit = gt_mul(x, gt_rsqrt(gt_add(squares, gt_scalar(1e-5))));
    y = gt_mul(in.at[1], gt_cast(unit, GT_BF16));
  } else {
    y = gt_rms_norm(in.at[0], in.at[1], NULL);
  }
  gt_evaluate(y);
  return differentiate(y, in.at[2], in, 2);
}

static void rms_row(int64_t columns) {
  const gt_shape shape = GT_SHAPE(bench.small ? 3 : (1 << 26) / columns, columns);
  gt_scope scope = gt_scope_begin();
  gt_tensor weight = gt_parameter(gt_randn(GT_SHAPE(columns), GT_BF16, broadcast()));
  kernel k = {rms_forward_and_backward, .set_count = 2};
  for (int set = 0; set < k.set_count; set++)
    k.sets[set] = (tensors){{gt_parameter(random_rows(shape)), weight, random_rows(shape)}};
  tensors expected;
  tensors actual;
  const double built_in_ms = kernel_ms(&k, &expected);
  k.context = "by hand";
  const double by_hand_ms = kernel_ms(&k, &actual);
  for (int i = 0; i < 3; i++)
    check("RMS norm written by hand", actual.at[i], expected.at[i], BF16_TOLERANCE);
  report("rms_norm", "'cols': %" PRId64 ", 'built_in_ms': %.5g, 'by_hand_ms': %.5g", columns,
         built_in_ms, by_hand_ms);
  gt_scope_end(scope);
}

void bench_norm(void) {
  static const int64_t widths[] = {64, 768, 1000, 1024, 4096, 5121, 8192, 32768};
  for (int i = 0; i < COUNT_OF(widths); i++)
    row(widths[i]);
  rms_row(1024);
  rms_row(4096);
}
