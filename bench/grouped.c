/* A grouped product in bf16 with both gradients. Its tensors are x, the weights, dy and the ends.
 * The weights are [groups, out, in], as experts' are. */
#include "bench/bench.h"

#include <inttypes.h>

enum { X, WEIGHTS, DY, ENDS };
enum { MOST_GROUPS = 128 };

static gt_tensor grouped(tensors in) {
  return gt_grouped_mm(in.at[X], gt_transpose(in.at[WEIGHTS], 1, 2), in.at[ENDS]);
}

static tensors forward_only(tensors in, const void *context) {
  (void)context;
  return (tensors){{grouped(in)}};
}

static tensors with_gradients(tensors in, const void *context) {
  (void)context;
  return differentiate(grouped(in), in.at[DY], in, 2);
}

static tensors dense(tensors in, const void *context) {
  (void)context;
  return differentiate(gt_linear(in.at[X], in.at[WEIGHTS], GT_NONE), in.at[DY], in, 2);
}

/* The sizes run from half the mean to one and a half times it. */
static void deal_rows(int32_t *ends, int groups, int64_t rows) {
  int64_t total = 0;
  for (int g = 0; g < groups; g++)
    ends[g] = (int32_t)(total += 50 + g * 37 % 101);
  for (int g = 0; g < groups; g++)
    ends[g] = (int32_t)(ends[g] * rows / total);
}

static gt_tensor matrix_at(gt_tensor batch, int index) {
  return gt_squeeze(gt_slice(batch, 0, index, index + 1, 1), GT_DIMS(0));
}

static void check_group(tensors in, tensors out, int index, int64_t begin, int64_t end) {
  gt_scope scope = gt_scope_begin();
  const tensors wide = {{widened_leaf(gt_slice(in.at[X], 0, begin, end, 1)),
                         widened_leaf(matrix_at(in.at[WEIGHTS], index)),
                         gt_cast(gt_slice(in.at[DY], 0, begin, end, 1), GT_F32)}};
  const tensors wanted = dense(wide, NULL);
  check("a group's product", gt_slice(out.at[0], 0, begin, end, 1), wanted.at[0], BF16_TOLERANCE);
  check("a group's rows' gradient", gt_slice(out.at[1], 0, begin, end, 1), wanted.at[1],
        BF16_TOLERANCE);
  check("a group's weights' gradient", matrix_at(out.at[2], index), wanted.at[2], BF16_TOLERANCE);
  gt_scope_end(scope);
}

void bench_grouped(void) {
  const int shrink = bench.small ? 32 : 1;
  const int groups = MOST_GROUPS / shrink;
  const int64_t rows = 131072 / shrink / shrink;
  const int64_t inputs = 2048 / shrink;
  const int64_t outputs = 1536 / shrink;
  int32_t ends[MOST_GROUPS];
  deal_rows(ends, groups, rows);
  const tensors in = {
      {gt_parameter(random_rows(GT_SHAPE(rows, inputs))),
       gt_parameter(gt_randn(GT_SHAPE(groups, outputs, inputs), GT_BF16, broadcast())),
       random_rows(GT_SHAPE(rows, outputs)),
       gt_from_host(ends, GT_SHAPE(groups), GT_I32, broadcast())}};
  kernel k = {forward_only, .sets = {in}, .set_count = 1};
  tensors forward;
  tensors out;
  const double forward_ms = kernel_ms(&k, &forward);
  k.run = with_gradients;
  const double ms = kernel_ms(&k, &out);
  for (int g = 0; g < groups; g++)
    check_group(in, out, g, g ? ends[g - 1] : 0, ends[g]);
  check("the product alone", forward.at[0], out.at[0], 0);
  k.run = dense;
  k.sets[0].at[WEIGHTS] = gt_parameter(gt_randn(GT_SHAPE(outputs, inputs), GT_BF16, broadcast()));
  const double dense_ms = kernel_ms(&k, &out);
  report("grouped_mm",
         "'shape': [%d, %" PRId64 ", %" PRId64 ", %" PRId64 "], 'forward_ms': %.5g, 'ms': %.5g, "
         "'dense_ms': %.5g",
         groups, rows, inputs, outputs, forward_ms, ms, dense_ms);
}
