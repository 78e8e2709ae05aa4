/* The gradients of many thin slices of one tensor. */
#include "runtime/allocator.h"
#include "tests/engine/job.h"

enum { WIDTH = 6 };

/* Row i has the weight i + 1, and gives the bytes of all that the backward pass made. */
static double pass_through_rows(gt_tensor x) {
  gt_tensor loss = GT_NONE;
  for (int64_t i = 0; i < gt_size(x, 0); i++) {
    gt_tensor row = gt_mul(gt_slice(x, 0, i, i + 1, 1), gt_scalar((double)i + 1));
    row = gt_squeeze(row, GT_DIMS(0));
    loss = i ? gt_add(loss, row) : row;
  }
  const uint64_t before = memory_usage_of(test_device)->promised;
  CHECK(gt_backward(gt_sum(loss, GT_ALL_DIMS, false)));
  return (double)(memory_usage_of(test_device)->promised - before);
}

static double cost_of_rows(int64_t rows, gt_layout layout, bool of_leaf) {
  gt_tensor leaf = gt_parameter(gt_ones(GT_SHAPE(rows, WIDTH), GT_F32, layout));
  const double bytes = pass_through_rows(of_leaf ? leaf : gt_mul(leaf, gt_scalar(1)));
  gt_tensor weights =
      gt_arange(1, (double)rows + 1, 1, GT_F32, gt_layout_broadcast(layout.placement));
  gt_tensor wrong = gt_abs(gt_sub(gt_grad(leaf), gt_unsqueeze(weights, 1)));
  CHECK_EQUAL(gt_item(gt_max(wrong, GT_ALL_DIMS, false)), 0);
  return bytes;
}

static void rows_cost_in_proportion_to_their_number(void **state) {
  const gt_layout layouts[] = {HERE, ALL(GT_B), ALL(GT_S(1)), ALL(GT_S(0))};
  for (int i = 0; i < 2 * COUNT_OF(layouts); i++) {
    job_case("layout %d, %s", i / 2, i % 2 ? "a leaf" : "a result");
    const double few = cost_of_rows(24, layouts[i / 2], i % 2);
    const double many = cost_of_rows(96, layouts[i / 2], i % 2);
    CHECK(few > 0 && many <= 4.2 * few);
  }
}

static void thin_slices_may_overlap_and_have_steps(void **state) {
  const gt_layout layouts[] = {HERE, ALL(GT_B), ALL(GT_S(0)), ALL(GT_P)};
  const double expected[30] = {[1] = 1, [2] = 2, [15] = 1, [29] = 2};
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    job_case("layout %d", i);
    gt_tensor x = gt_parameter(gt_ones(GT_SHAPE(30), GT_F32, layouts[i]));
    gt_tensor parts[] = {gt_slice(x, 0, 1, 3, 1), gt_slice(x, 0, 2, 30, 27),
                         gt_slice(x, 0, 5, 5, 1), gt_slice(x, 0, 15, 30, 14)};
    gt_tensor joined = gt_concat(parts, COUNT_OF(parts), 0);
    CHECK(gt_backward(gt_sum(joined, GT_ALL_DIMS, false)));
    gt_tensor first = gt_grad(x);
    CHECK(gt_backward(gt_slice(x, 0, 0, 1, 1)));
    CHECK_ARRAY(first, expected, 30, 0);
    CHECK_VALUES(gt_slice(gt_grad(x), 0, 0, 3, 1), 1, 1, 2);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(rows_cost_in_proportion_to_their_number),
      JOB_TEST(thin_slices_may_overlap_and_have_steps),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
