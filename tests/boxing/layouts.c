/* gt_to_global between layouts, placements and devices, over MPI or NCCL. */
#include "comm/host.h"
#include "engine/handle.h"
#include "sbp/transfer.h"
#include "tests/engine/job.h"

#include <limits.h>
#include <stdlib.h>

/* Uneven, with empty shards, even, and with nothing at all. */
static const gt_shape SHAPES[] = {{2, {5, 3}}, {2, {1, 2}}, {2, {4, 8}}, {2, {0, 3}}};
static const gt_dtype DTYPES[] = {GT_F32, GT_BF16, GT_I64, GT_F16, GT_F64, GT_I32, GT_U8};
static double numbers[MOST_TEST_ELEMENTS];

/* Ranks that share a GPU take milliseconds over a collective, and longer over a new group. */
static bool is_slow(void) {
  return test_device == GT_CUDA && gt_world_size() > 1;
}

/* The same value, with its part in column-major order. */
static gt_tensor with_other_strides(gt_tensor t) {
  global *value = &handle_peek(t)->value;
  if (value->local.shape.ndim == 2) {
    value->local = array_transpose(&value->local, 0, 1);
    CHECK(global_copy(value, value->local.dtype));
    value->local = array_transpose(&value->local, 0, 1);
  }
  return t;
}

static void convert(gt_shape shape, gt_layout from, gt_layout to) {
  gt_dtype dtype = DTYPES[test_between(0, COUNT_OF(DTYPES) - 1)];
  job_case("%s %s from %s to %s", shape_text(&shape).text, gt_dtype_name(dtype),
           layout_text(&from).text, layout_text(&to).text);
  gt_scope scope = gt_scope_begin();
  gt_tensor source = tensor_of(numbers, shape, dtype, from);
  gt_tensor result = gt_to_global(test_between(0, 2) ? source : with_other_strides(source), to);
  gt_layout got = gt_layout_of(result);
  CHECK(layout_equal(&got, &to));
  CHECK_ARRAY(result, numbers, shape_count(&shape), 0);
  gt_scope_end(scope);
}

/* Each pair is tried on `shapes` of the shapes in turn. */
static void convert_every_pair(gt_placement placement, int shapes) {
  int count = layout_count(placement, 2);
  for (int pair = 0; pair < count * count; pair++)
    for (int s = 0; s < shapes; s++)
      convert(SHAPES[(pair + pair / count + s) % (shapes > 1 ? COUNT_OF(SHAPES) : 3)],
              layout_number(placement, 2, pair / count), layout_number(placement, 2, pair % count));
}

static gt_placement grid(gt_device device) {
  int ranks = gt_world_size();
  return gt_placement_create(device, ranks == 4 ? GT_SHAPE(2, 2) : GT_SHAPE(1, ranks), NULL);
}

static void every_pair_on_one_axis(void **state) {
  gt_placement all = gt_placement_all(test_device);
  convert_every_pair(all, COUNT_OF(SHAPES));
  for (int pair = 0; pair < 4; pair++)
    convert(GT_SCALAR, layout_number(all, 0, pair / 2), layout_number(all, 0, pair % 2));
  for (int pair = 0; pair < 25; pair++)
    convert(GT_SHAPE(3, 2, 5), layout_number(all, 3, pair / 5), layout_number(all, 3, pair % 5));
}

static void every_pair_on_two_axes(void **state) {
  convert_every_pair(grid(test_device), is_slow() || gt_world_size() < 4 ? 1 : 2);
}

static gt_placement random_placement(gt_device device) {
  static const struct {
    gt_shape mesh;
    int ranks[4];
    int least_ranks;
  } CHOICES[] = {{{1, {1}}, {0}, 1},          {{1, {1}}, {1}, 2},
                 {{1, {2}}, {0, 1}, 2},       {{2, {2, 2}}, {0, 1, 2, 3}, 4},
                 {{1, {2}}, {2, 3}, 4},       {{1, {3}}, {0, 1, 2}, 3},
                 {{2, {2, 1}}, {1, 0}, 2},    {{1, {2}}, {2, 0}, 3},
                 {{1, {3}}, {2, 0, 3}, 4},    {{3, {2, 1, 2}}, {3, 1, 0, 2}, 4},
                 {{1, {4}}, {0, 1, 2, 3}, 4}, {{2, {1, 1}}, {0}, 1}};
  for (;;) {
    int64_t i = test_between(0, (is_slow() ? 5 : COUNT_OF(CHOICES)) - 1);
    if (CHOICES[i].least_ranks <= gt_world_size())
      return gt_placement_create(device, CHOICES[i].mesh, CHOICES[i].ranks);
  }
}

static gt_layout random_layout(gt_placement placement, int64_t ndim) {
  return layout_number(placement, ndim, (int)test_between(0, layout_count(placement, ndim) - 1));
}

static void between_placements_and_devices(void **state) {
  for (int trial = 0; trial < (is_slow() ? 80 : 400); trial++) {
    gt_shape shape = trial % 7 ? SHAPES[trial % COUNT_OF(SHAPES)] : GT_SCALAR;
    gt_layout from =
        random_layout(random_placement(trial % 5 == 0 ? GT_CPU : test_device), shape.ndim);
    gt_layout to =
        random_layout(random_placement(trial % 5 == 1 ? GT_CPU : test_device), shape.ndim);
    convert(shape, from, to);
  }
}

static void messages_too_long_for_mpi_go_in_pieces(void **state) {
  host_message_limit = 3;
  convert_every_pair(gt_placement_all(GT_CPU), 2);
  host_message_limit = INT_MAX;
}

/* The pieces that NCCL would get are equal, so that it needs one call and not one for each rank. */
static void check_is_one_call(gt_shape shape, gt_sbp from, gt_sbp to) {
  const global *value = &handle_peek(tensor_of(numbers, shape, GT_F32, ALL(from)))->value;
  const int64_t own_bytes = array_count(&value->local) * (int64_t)sizeof(float);
  transfer t;
  global result;
  gt_collective_reset();
  transfer_begin(&t, value, &ALL(to), NULL, &(boxing_cause){"test", "x", true});
  const int64_t *counts = to == GT_B ? t.call.receive_counts : t.call.send_counts;
  for (int member = 0; member < gt_world_size(); member++)
    CHECK_EQUAL(counts[member], t.call.count);
  transfers_post(&t, 1);
  CHECK(transfer_finish(&t, &result));
  global_release(&result);
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 1);
  CHECK_EQUAL(gt_collective_bytes(GT_ANY_COLLECTIVE), own_bytes);
}

static void uneven_pieces_are_padded_for_nccl(void **state) {
  transfers_pad_on_cpu = true;
  for (int i = 0; i < 4 && gt_world_size() > 1; i++) {
    check_is_one_call(SHAPES[i / 2], GT_S(i % 2), GT_B);
    check_is_one_call(SHAPES[i / 2], GT_P, GT_S(i % 2));
  }
  if (test_device == GT_CPU) {
    convert_every_pair(gt_placement_all(GT_CPU), COUNT_OF(SHAPES));
    convert_every_pair(grid(GT_CPU), 1);
  }
  transfers_pad_on_cpu = false;
}

static void large_tensors_arrive_whole(void **state) {
  const gt_sbp route[] = {GT_P, GT_S(1), GT_S(0), GT_P, GT_B, GT_S(1), GT_B};
  enum { ROWS = 301, COLUMNS = 503, COUNT = ROWS * COLUMNS };
  double *values = calloc(2 * (size_t)COUNT, sizeof *values);
  for (int i = 0; i < COUNT; i++)
    values[i] = i;
  gt_tensor t = tensor_of(values, GT_SHAPE(ROWS, COLUMNS), GT_F32, ALL(GT_P));
  for (int i = 0; i < COUNT_OF(route); i++)
    t = gt_to_global(t, ALL(route[i]));
  CHECK(gt_to_host(t, GT_F64, values + COUNT, COUNT * sizeof *values));
  int wrong = 0;
  for (int i = 0; i < COUNT; i++)
    wrong += values[COUNT + i] != i;
  CHECK_EQUAL(wrong, 0);
  free(values);
}

static void every_rank_reads_the_whole_value(void **state) {
  for (int trial = 0; trial < 20; trial++) {
    double values[15] = {0};
    gt_layout layout = random_layout(random_placement(test_device), 2);
    job_case("%s", layout_text(&layout).text);
    CHECK(gt_to_host(tensor_of(numbers, SHAPES[0], GT_F32, layout), GT_F64, values, sizeof values));
    for (int i = 0; i < COUNT_OF(values); i++)
      CHECK_EQUAL(values[i], numbers[i]);
    CHECK_EQUAL(gt_item(tensor_of(numbers, GT_SHAPE(1, 1), GT_I32, layout)), numbers[0]);
  }
}

static void a_gradient_comes_back_to_its_leaf(void **state) {
  for (int trial = 0; trial < (is_slow() ? 30 : 150); trial++) {
    gt_shape shape = SHAPES[trial % 2];
    gt_layout from = random_layout(random_placement(test_device), 2);
    gt_layout to = random_layout(random_placement(trial % 5 ? test_device : GT_CPU), 2);
    gt_layout given = random_layout(to.placement, 2);
    job_case("from %s to %s, given %s", layout_text(&from).text, layout_text(&to).text,
             sbp_text(&given).text);
    gt_tensor leaf = tensor_of(numbers, shape, GT_F32, from);
    CHECK(gt_set_requires_grad(leaf, true));
    gt_tensor gradient = tensor_of(numbers + 9, shape, GT_F32, given);
    CHECK(gt_backward_with(gt_to_global(leaf, to),
                           GT_OPTIONS(gt_backward_options, .gradient = gradient)));
    gt_layout got = gt_layout_of(gt_grad(leaf));
    gt_layout wanted = layout_replace(from, GT_P, GT_B);
    CHECK(layout_equal(&got, &wanted));
    CHECK_ARRAY(gt_grad(leaf), numbers + 9, shape_count(&shape), 0);
  }
}

static void bools_move_but_are_never_partial(void **state) {
  const double truths[] = {1, 0, 0, 1, 1, 0};
  gt_tensor t = tensor_of(truths, GT_SHAPE(3, 2), GT_BOOL, ALL(GT_S(0)));
  CHECK_ARRAY(gt_to_global(gt_to_global(t, ALL(GT_S(-1))), ALL(GT_B)), truths, 6, 0);
  CHECK_NO_TENSOR(gt_to_global(t, ALL(GT_P)), "a bool tensor cannot be P");
}

static void bad_layouts_and_placements_are_refused(void **state) {
  gt_placement all = gt_placement_all(test_device);
  gt_tensor t = VECTOR(ALL(GT_B), 1, 2);
  CHECK_NO_TENSOR(gt_to_global(t, ALL(GT_S(1))), "S(1) is out of range");
  CHECK_NO_TENSOR(gt_to_global(t, ALL(7)), "7 is not an SBP");
  CHECK_NO_TENSOR(gt_to_global(t, GT_ON(all, GT_B, GT_B)), "needs 1 SBP,");
  CHECK_NO_TENSOR(gt_to_global(t, GT_ON(grid(test_device), GT_B)), "needs 2 SBPs");
  CHECK_NO_TENSOR(gt_to_global(t, GT_ON(NULL, GT_B)), "has no placement");
  CHECK_NO_TENSOR(gt_to_global(t, HERE), "Use gt_to_local");
  CHECK_REFUSED(gt_placement_create(test_device, GT_SHAPE(5), NULL), "does not fit a job");
  CHECK_REFUSED(gt_placement_create(test_device, GT_SCALAR, NULL), "1 to 4 axes");
  CHECK_REFUSED(gt_placement_create(test_device, GT_SHAPE(1), (int[]){4}), "no rank 4");
  CHECK_REFUSED(gt_placement_all((gt_device)9), "9 is not a device");
  if (gt_world_size() > 1)
    CHECK_REFUSED(gt_placement_create(test_device, GT_SHAPE(2), (int[]){1, 1}), "listed twice");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(every_pair_on_one_axis),
      JOB_TEST(every_pair_on_two_axes),
      JOB_TEST(between_placements_and_devices),
      JOB_TEST(messages_too_long_for_mpi_go_in_pieces),
      JOB_TEST(uneven_pieces_are_padded_for_nccl),
      JOB_TEST(large_tensors_arrive_whole),
      JOB_TEST(every_rank_reads_the_whole_value),
      JOB_TEST(a_gradient_comes_back_to_its_leaf),
      JOB_TEST(bools_move_but_are_never_partial),
      JOB_TEST(bad_layouts_and_placements_are_refused),
  };
  /* Every dtype holds these, and their parts, exactly. */
  for (int i = 0; i < MOST_TEST_ELEMENTS; i++)
    numbers[i] = 20 + i * 37 % 101;
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
