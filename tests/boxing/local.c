/* From local tensors to a global one and back, with gradients. */
#include "sbp/layout.h"
#include "tests/engine/job.h"

static const gt_shape SHAPE = {2, {5, 3}};
static double numbers[MOST_TEST_ELEMENTS];

static gt_placement widest_mesh(void) {
  return gt_world_size() == 4 ? gt_placement_create(test_device, GT_SHAPE(2, 2), NULL)
                              : gt_placement_all(test_device);
}

static bool backward_from(gt_tensor t, gt_tensor gradient) {
  return gt_backward_with(t, GT_OPTIONS(gt_backward_options, .gradient = gradient));
}

static void round_trip(gt_layout layout) {
  job_case("%s", layout_text(&layout).text);
  gt_tensor leaf = gt_parameter(tensor_of(numbers, SHAPE, GT_F32, layout));
  gt_tensor part = gt_to_local(leaf);
  CHECK(gt_placement_is_local(gt_layout_of(part).placement));
  gt_tensor whole = gt_to_global(part, layout);
  CHECK_ARRAY(whole, numbers, 15, 0);
  CHECK(backward_from(whole,
                      tensor_of(numbers + 20, SHAPE, GT_F32, layout_replace(layout, GT_B, GT_P))));
  CHECK_ARRAY(gt_grad(leaf), numbers + 20, 15, 0);
}

static void a_round_trip_keeps_values_and_gradients(void **state) {
  const int last = gt_world_size() - 1;
  const gt_placement placements[] = {widest_mesh(),
                                     gt_placement_create(test_device, GT_SHAPE(1), &last)};
  for (int p = 0; p < COUNT_OF(placements); p++)
    for (int i = 0; i < layout_count(placements[p], 2); i++)
      round_trip(layout_number(placements[p], 2, i));
}

static void broadcast_takes_the_first_rank(void **state) {
  gt_tensor mine = VECTOR(HERE, gt_rank() + 1, 7);
  CHECK_VALUES(gt_to_global(mine, ALL(GT_B)), 1, 7);
  /* The other ranks need not even know the shape. */
  gt_tensor first = tensor_of(numbers, gt_rank() == 0 ? SHAPE : GT_SCALAR, GT_F32, HERE);
  CHECK_ARRAY(gt_to_global(first, gt_layout_broadcast(widest_mesh())), numbers, 15, 0);
}

static void partial_sums_the_ranks(void **state) {
  int ranks = gt_world_size();
  int total = ranks * (ranks + 1) / 2;
  CHECK_VALUES(gt_to_global(VECTOR(HERE, gt_rank() + 1, 7), ALL(GT_P)), total, 7 * ranks);
}

/* Rank r has 3, 0, 1 or 6 rows of two. */
static void split_evens_out_unequal_parts(void **state) {
  const int64_t first_row[] = {0, 3, 3, 4, 10};
  gt_placement mesh = widest_mesh();
  const gt_layout layouts[] = {ALL(GT_S(0)),
                               layout_replace(gt_layout_broadcast(mesh), GT_B, GT_S(0))};
  int64_t start = first_row[gt_rank()];
  int64_t rows = first_row[gt_rank() + 1] - start;
  int64_t all_rows = first_row[gt_world_size()];
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    gt_tensor mine = gt_parameter(tensor_of(numbers + 2 * start, GT_SHAPE(rows, 2), GT_F32, HERE));
    gt_tensor whole = gt_to_global(mine, layouts[i]);
    CHECK_ARRAY(whole, numbers, 2 * all_rows, 0);
    CHECK(backward_from(whole, tensor_of(numbers + 30, GT_SHAPE(all_rows, 2), GT_F32, layouts[i])));
    CHECK_ARRAY(gt_grad(mine), numbers + 30 + 2 * start, 2 * rows, 0);
  }
}

static void unequal_parts_may_also_be_partial(void **state) {
  if (gt_world_size() != 4)
    skip();
  gt_tensor mine = gt_rank() < 2 ? VECTOR(HERE, gt_rank() + 1) : VECTOR(HERE, 10, 20, gt_rank());
  CHECK_VALUES(gt_to_global(mine, GT_ON(widest_mesh(), GT_S(0), GT_P)), 3, 20, 40, 5);
}

static void shards_follow_the_mesh_order(void **state) {
  if (gt_world_size() != 4)
    skip();
  gt_layout layout = GT_ON(gt_placement_create(GT_CPU, GT_SHAPE(3), (int[]){2, 0, 3}), GT_S(0));
  gt_tensor whole = gt_to_global(VECTOR(HERE, gt_rank()), layout);
  CHECK_VALUES(whole, 2, 0, 3);
  CHECK_ARRAY(gt_to_local(whole), &(double){gt_rank()}, gt_rank() != 1, 0);
}

static void nested_splits_cut_the_first_axis_outermost(void **state) {
  if (gt_world_size() != 4)
    skip();
  const double second_axis_halves[2][2] = {{0, 1}, {2, 3}};
  gt_layout nested = GT_ON(widest_mesh(), GT_S(0), GT_S(0));
  CHECK_EQUAL(gt_size(gt_to_local(VECTOR(nested, 0, 1, 2, 3, 4, 5)), 0), 2 - gt_rank() % 2);
  gt_tensor t = gt_to_global(VECTOR(nested, 0, 1, 2, 3), GT_ON(widest_mesh(), GT_B, GT_S(0)));
  CHECK_ARRAY(gt_to_local(t), second_axis_halves[gt_rank() % 2], 2, 0);
}

static void host_parts_can_join_on_the_device(void **state) {
  gt_tensor mine = gt_parameter(VECTOR(GT_LOCAL(GT_CPU), numbers[gt_rank()]));
  gt_tensor whole = gt_to_global(mine, ALL(GT_S(0)));
  CHECK_ARRAY(whole, numbers, gt_world_size(), 0);
  CHECK_ARRAY(gt_to_device(whole, GT_CPU), numbers, gt_world_size(), 0);
  CHECK(backward_from(whole, tensor_of(numbers + 5, GT_SHAPE(gt_world_size()), GT_F32, ALL(GT_B))));
  CHECK_VALUES(gt_grad(mine), numbers[5 + gt_rank()]);
}

static void one_rank_that_needs_a_gradient_is_enough(void **state) {
  gt_tensor mine = VECTOR(HERE, 1, 2);
  CHECK(gt_set_requires_grad(mine, gt_rank() == 0));
  CHECK(backward_from(gt_to_global(mine, ALL(GT_P)), VECTOR(ALL(GT_S(0)), 5, 6)));
  if (gt_rank() == 0)
    CHECK_VALUES(gt_grad(mine), 5, 6);
  else
    CHECK(gt_is_null(gt_grad(mine)));
}

static void parts_that_do_not_join_are_refused_on_every_rank(void **state) {
  bool last = gt_rank() == gt_world_size() - 1;
  CHECK_NO_TENSOR(gt_to_global(VECTOR(HERE, 1), ALL(GT_S(1))), "S(1) is out of range");
  CHECK_NO_TENSOR(gt_to_global(VECTOR(HERE, 1), GT_ON(NULL, GT_B)), "has no placement");
  if (gt_world_size() == 1)
    return;
  gt_tensor wider = tensor_of(numbers, GT_SHAPE(2, 2 + last), GT_F32, HERE);
  CHECK_NO_TENSOR(gt_to_global(wider, ALL(GT_S(0))), "do not join as S(0)*2, 2*2, 3");
  CHECK_NO_TENSOR(gt_to_global(wider, ALL(GT_P)), "do not join as P");
  gt_tensor mixed = tensor_of(numbers, GT_SHAPE(2), last ? GT_F64 : GT_F32, HERE);
  CHECK_NO_TENSOR(gt_to_global(mixed, ALL(GT_S(0))), "f32*f64");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_round_trip_keeps_values_and_gradients),
      JOB_TEST(broadcast_takes_the_first_rank),
      JOB_TEST(partial_sums_the_ranks),
      JOB_TEST(split_evens_out_unequal_parts),
      JOB_TEST(unequal_parts_may_also_be_partial),
      JOB_TEST(shards_follow_the_mesh_order),
      JOB_TEST(nested_splits_cut_the_first_axis_outermost),
      JOB_TEST(host_parts_can_join_on_the_device),
      JOB_TEST(one_rank_that_needs_a_gradient_is_enough),
      JOB_TEST(parts_that_do_not_join_are_refused_on_every_rank),
  };
  for (int i = 0; i < MOST_TEST_ELEMENTS; i++)
    numbers[i] = 1 + i * 37 % 101;
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
