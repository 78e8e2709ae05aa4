/* Live views, and gt_set_data. tests/python has random programs of them. */
#include "tests/engine/job.h"

static int setup_live(void **state) {
  gt_set_live_views(true);
  return job_setup(state);
}

#define LIVE_TEST(function) cmocka_unit_test_setup_teardown(function, setup_live, job_teardown)

static gt_tensor matrix_on(gt_layout layout) {
  return tensor_of((double[]){0, 1, 2, 3, 4, 5}, GT_SHAPE(2, 3), GT_F32, layout);
}

static gt_tensor everywhere(gt_shape shape, double value) {
  return gt_full(shape, value, GT_F32, ALL(GT_B));
}

static gt_tensor sum_all(gt_tensor t) {
  return gt_sum(t, GT_ALL_DIMS, false);
}

static void writes_pass_both_ways_on_every_layout(void **state) {
  gt_placement all = gt_placement_all(test_device);
  for (int i = 0; i < layout_count(all, 2); i++) {
    gt_tensor base = matrix_on(layout_number(all, 2, i));
    gt_tensor flat = gt_reshape(base, GT_SHAPE(6));
    gt_tensor turned = gt_transpose(base, 0, 1);
    gt_tensor copy = gt_reshape(turned, GT_SHAPE(6));
    gt_tensor repeated = gt_expand(gt_detach(base), GT_SHAPE(2, 2, 3));
    CHECK(gt_write(gt_slice(flat, 0, 1, 6, 2), NULL, VECTOR(ALL(GT_S(0)), 10, 30, 50)));
    CHECK(gt_write(turned, (int64_t[]){2, 0}, everywhere(GT_SHAPE(1, 1), 20)));
    CHECK(gt_write(repeated, (int64_t[]){1, 1, 1}, everywhere(GT_SHAPE(1, 1, 1), 40)));
    CHECK_REFUSED(gt_write(repeated, NULL, everywhere(GT_SHAPE(2, 1, 1), 7)), "is expanded");
    CHECK_VALUES(gt_contiguous(copy), 0, 3, 1, 4, 2, 5);
    CHECK(!gt_is_view(copy) && gt_write(copy, NULL, everywhere(GT_SHAPE(6), 7)));
    CHECK_VALUES(base, 0, 10, 20, 30, 40, 50);
    CHECK_VALUES(gt_contiguous(turned), 0, 30, 10, 40, 20, 50);
  }
}

static void a_view_follows_its_base_onto_the_tape(void **state) {
  gt_tensor base = everywhere(GT_SHAPE(1), 1);
  gt_tensor view = gt_reshape(base, GT_SCALAR);
  gt_tensor leaf = gt_parameter(everywhere(GT_SHAPE(1), 3));
  CHECK(gt_write(base, NULL, gt_mul(leaf, leaf)) && gt_requires_grad(view) && !gt_is_leaf(view));
  CHECK(gt_backward(view));
  CHECK_VALUES(gt_grad(leaf), 6);
  CHECK_REFUSED(gt_write(gt_reshape(leaf, GT_SCALAR), NULL, view), "is a leaf");
}

static void an_ordinary_stale_view_starts_no_backward_pass(void **state) {
  gt_set_live_views(false);
  gt_tensor base = gt_neg(gt_parameter(everywhere(GT_SHAPE(1), 1)));
  gt_tensor view = gt_reshape(base, GT_SCALAR);
  CHECK(gt_write(base, NULL, everywhere(GT_SHAPE(1), 2)) && !gt_is_linked(base));
  CHECK_REFUSED(gt_backward(view), "is stale");
}

static void a_write_to_a_part_moves_nothing(void **state) {
  gt_tensor w = VECTOR(ALL(GT_S(0)), 1, 2, 3, 4);
  gt_tensor earlier = gt_to_local(w);
  gt_tensor part = gt_to_local(gt_detach(w));
  gt_tensor tenfold = gt_mul(part, gt_integer(10));
  CHECK(gt_write(part, NULL, gt_neg(part)) && gt_write(part, NULL, tenfold));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
  CHECK_VALUES(w, 10, 20, 30, 40);
  CHECK_SAME(gt_mul(earlier, gt_integer(10)), part, 0);
}

static void set_data_leaves_the_views_and_the_history(void **state) {
  gt_tensor w = gt_parameter(matrix_on(ALL(GT_S(0))));
  gt_tensor row = gt_slice(w, 0, 1, 2, 1);
  gt_tensor h = gt_sum(w, GT_DIMS(0), false);
  CHECK(gt_set_data(h, gt_sign(h)) && gt_set_data(w, everywhere(GT_SHAPE(2, 3), 9)));
  CHECK_VALUES(h, 1, 1, 1);
  CHECK_VALUES(gt_contiguous(row), 3, 4, 5);
  CHECK(gt_backward(gt_add(sum_all(h), sum_all(row))));
  CHECK_VALUES(gt_grad(w), 1, 1, 1, 2, 2, 2);
  CHECK(gt_set_data(row, everywhere(GT_SHAPE(1, 3), 0)) && !gt_is_view(row));
  CHECK_VALUES(w, 9, 9, 9, 9, 9, 9);
  CHECK_REFUSED(gt_set_data(w, h), "the shapes differ");
}

static void a_detached_result_does_not_keep_the_tape(void **state) {
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(1 << 16), GT_F32, HERE));
  const int64_t before = (int64_t)gt_memory_in_use(test_device);
  gt_scope scope = gt_scope_begin();
  gt_scope_return(scope, gt_detach(gt_reshape(sum_all(gt_exp(w)), GT_SHAPE(1))));
  CHECK((int64_t)gt_memory_in_use(test_device) - before < 1 << 16);
}

static void a_very_long_chain_ends_in_an_ordinary_view(void **state) {
  gt_tensor view = everywhere(GT_SHAPE(1), 1);
  for (int i = 0; i < 300; i++)
    view = gt_reshape(view, GT_SHAPE(1));
  CHECK_REFUSED(gt_write(view, NULL, everywhere(GT_SHAPE(1), 2)), "read-only");
}

static gt_tensor count_and_sum(void *context) {
  const gt_tensor *views = context;
  gt_tensor total = sum_all(views[0]);
  gt_write(views[1], NULL, gt_add(views[1], gt_integer(1)));
  return total;
}

static void a_graph_sees_writes_between_its_runs(void **state) {
  gt_tensor base = matrix_on(ALL(GT_S(0)));
  gt_tensor counts = matrix_on(ALL(GT_S(0)));
  gt_tensor views[] = {gt_slice(base, 0, 1, 2, 1), gt_slice(counts, 0, 1, 2, 1)};
  gt_graph *graph = gt_graph_create(count_and_sum, views);
  for (int run = 0; run < 5; run++) {
    if (run >= 3)
      gt_write(base, NULL, everywhere(GT_SHAPE(2, 3), run));
    CHECK_VALUES(gt_graph_run(graph), run >= 3 ? 3 * run : 12);
  }
  CHECK_VALUES(gt_contiguous(views[1]), 8, 9, 10);
  gt_graph_destroy(graph);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      LIVE_TEST(writes_pass_both_ways_on_every_layout),
      LIVE_TEST(a_view_follows_its_base_onto_the_tape),
      LIVE_TEST(an_ordinary_stale_view_starts_no_backward_pass),
      LIVE_TEST(a_write_to_a_part_moves_nothing),
      LIVE_TEST(set_data_leaves_the_views_and_the_history),
      LIVE_TEST(a_detached_result_does_not_keep_the_tape),
      LIVE_TEST(a_very_long_chain_ends_in_an_ordinary_view),
      LIVE_TEST(a_graph_sees_writes_between_its_runs),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
