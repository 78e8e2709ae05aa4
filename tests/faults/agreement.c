/* What ranks may do differently with no alarm, and what is mended or refused when they do. */
#include "comm/group.h"
#include "comm/watch/watch.h"
#include "tests/engine/job.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static double total(gt_tensor t) {
  return gt_item(gt_sum(t, GT_ALL_DIMS, false));
}

static gt_tensor from_host(const float *data, int64_t count, gt_layout layout) {
  return gt_from_host(data, GT_SHAPE(count), GT_F32, layout);
}

static gt_placement two_axes(void) {
  const int ranks[] = {0, 1, 2, 3};
  return gt_placement_create(test_device, GT_SHAPE(2, gt_world_size() / 2), ranks);
}

/* The others are in a barrier that Gestalt does not see, so any wait for them would be a hang. */
static void what_sends_nothing_waits_for_no_one(void **state) {
  gt_tensor split = VECTOR(ALL(GT_S(0)), 1, 2, 3, 4);
  if (gt_rank() == 0) {
    char path[PATH_MAX];
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/gestalt-%d.safetensors", folder ? folder : "/tmp", getpid());
    CHECK_EQUAL(total(gt_neg(from_host((float[]){1, 2}, 2, ALL(GT_B)))), -3);
    CHECK_EQUAL(total(from_host((float[]){1, 2}, 2, GT_ON(two_axes(), GT_B, GT_B))), 3);
    gt_tensor part = gt_to_local(gt_mul(split, gt_scalar(2)));
    CHECK_EQUAL(gt_item(gt_slice(part, 0, 0, 1, 1)), 2);
    CHECK(gt_save(path, &(gt_named_tensor){"part", part}, 1,
                  GT_OPTIONS(gt_save_options, .alone = true)));
    CHECK_EQUAL(unlink(path), 0);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK_EQUAL(total(gt_mul(split, from_host((float[]){2}, 1, ALL(GT_B)))), 20);
}

static void ranks_may_read_one_value_in_different_ways(void **state) {
  gt_tensor sum = gt_sum(VECTOR(ALL(GT_S(0)), 1, 2, 3, 4), GT_ALL_DIMS, false);
  double value = 0;
  if (gt_rank() == 0)
    value = gt_item(sum);
  else
    gt_to_host(sum, GT_F64, &value, sizeof value);
  CHECK_EQUAL(value, 10);
}

static void a_write_of_the_whole_forgets_the_past(void **state) {
  gt_tensor x = gt_full(GT_SHAPE(4), gt_rank(), GT_F32, ALL(GT_S(0)));
  gt_write(x, NULL, VECTOR(ALL(GT_B), 1, 2, 3, 4));
  CHECK_EQUAL(total(x), 10);
}

static void local_work_and_unused_dimensions_may_differ(void **state) {
  gt_shape shape = {.ndim = 1, .dims = {4, gt_rank()}};
  gt_tensor part = gt_to_local(gt_reshape(gt_ones(shape, GT_F32, ALL(GT_S(0))), shape));
  for (int i = 0; i < gt_rank(); i++)
    part = gt_mul(part, gt_scalar(1));
  CHECK_EQUAL(total(gt_to_global(part, ALL(GT_S(0)))), 4);
}

static void only_a_ranks_own_shard_of_host_data_counts(void **state) {
  const float mine = (float)gt_rank();
  const int last = gt_world_size() - 1;
  gt_layout on_last = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), &last), GT_B);
  CHECK_EQUAL(total(from_host(&mine, 1, on_last)), last);
  CHECK_EQUAL(total(from_host((float[]){mine, mine, mine, mine}, gt_world_size(), ALL(GT_S(0)))),
              last * (last + 1) / 2.0);
}

/* More tensors than are kept apart, of more kinds than are kept at all. */
static void many_equal_tensors_from_the_host_pass(void **state) {
  enum { KINDS = 1100 };
  static float data[KINDS];
  if (gt_rank() == 1)
    from_host(data, 3, ALL(GT_B));
  for (int i = 0; i < KINDS + 100; i++) {
    data[0] = (float)i;
    gt_release(from_host(data, 1 + i % 2, ALL(GT_B)));
    gt_release(from_host(data, 1 + i % KINDS, ALL(GT_B)));
  }
  CHECK(gt_barrier());
}

static gt_tensor draw_after(uint64_t seed, gt_layout layout) {
  gt_manual_seed(seed);
  return gt_randn(GT_SHAPE(4), GT_F32, layout);
}

static void global_draws_use_the_first_ranks_seed(void **state) {
  const uint64_t own = 7 + (uint64_t)gt_rank();
  gt_tensor expected = draw_after(7, ALL(GT_B));
  CHECK_SAME(draw_after(own, ALL(GT_B)), expected, 0);
  CHECK_SAME(draw_after(own, ALL(GT_S(0))), expected, 0);
  const double first_local = total(draw_after(own, HERE));
  CHECK_SAME(gt_randn(GT_SHAPE(4), GT_F32, ALL(GT_B)), expected, 0);
  draw_after(own, ALL(GT_B));
  CHECK_EQUAL(total(gt_randn(GT_SHAPE(4), GT_F32, HERE)), first_local);
  CHECK((total(draw_after(7, HERE)) == first_local) == (gt_rank() == 0));
}

static gt_tensor drop_half(const gt_tensor *inputs, void *context) {
  return gt_mul(gt_dropout(inputs[0], 0.5), inputs[0]);
}

static void a_recomputation_draws_with_the_shared_seed(void **state) {
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(64), GT_F32, ALL(GT_B)));
  gt_manual_seed(7 + (uint64_t)gt_rank());
  gt_tensor y = gt_recompute(drop_half, &w, 1, NULL);
  gt_backward(gt_sum(y, GT_ALL_DIMS, false));
  CHECK_SAME(gt_grad(w), gt_mul(y, gt_scalar(2)), 0);
}

static gt_tensor draw(void *context) {
  return gt_randn(GT_SHAPE(4), GT_F32, ALL(GT_B));
}

static void every_run_of_a_graph_draws_with_the_shared_seed(void **state) {
  gt_graph *graph = gt_graph_create(draw, NULL);
  for (uint64_t run = 0; run < 4; run++) {
    gt_tensor expected = draw_after(run, ALL(GT_B));
    gt_tensor next = draw(NULL);
    gt_manual_seed(run + 100 * (uint64_t)gt_rank());
    CHECK_SAME(gt_graph_run(graph), expected, 0);
    CHECK_SAME(draw(NULL), next, 0);
  }
  gt_graph_destroy(graph);
}

static gt_tensor count_up(void *context) {
  gt_tensor *count = context;
  gt_write(*count, NULL, gt_add(*count, gt_scalar(1)));
  return gt_mul(*count, gt_scalar(2));
}

/* It comes first: until a rank has used its GPU, it runs the step while the others replay it. */
static void ranks_outside_a_step_keep_up_with_it(void **state) {
  gt_layout on_first = GT_ON(gt_placement_create(test_device, GT_SHAPE(1), (int[]){0}), GT_B);
  gt_tensor count = gt_zeros(GT_SCALAR, GT_F32, on_first);
  gt_graph *graph = gt_graph_create(count_up, &count);
  for (int run = 1; run <= 5; run++) {
    CHECK_EQUAL(gt_item(gt_graph_run(graph)), 2 * run);
    CHECK_EQUAL(gt_item(count), run);
  }
  gt_graph_destroy(graph);
}

/* A replay's meeting, in the groups of a mesh's two axes and of all ranks, with no GPU needed. */
static void a_replay_meets_once_in_each_group(void **state) {
  const int row = gt_rank() / 2 * 2;
  const collective list[] = {{GT_ALL_REDUCE, group_of((int[]){row, row + 1}, 2)},
                             {GT_ALL_GATHER, group_of_all()},
                             {GT_ALL_REDUCE, group_of_all()}};
  const purpose purposes[] = {purpose_named("a"), purpose_named("b"), purpose_named("c")};
  replay_record record = {0};
  replay_record_add(&record, &(watched_call){GT_CUDA, list, purposes, COUNT_OF(list)});
  CHECK(record.groups.count == gt_world_size() / 2);
  watch_replay(&record, 1);
  replay_record_clear(&record);
}

/* The gradient of w, where each rank multiplies its part of w by its own number. */
static bool backward_by(gt_tensor w, double factor, gt_layout gradient) {
  gt_zero_grad(w);
  gt_tensor part =
      gt_to_local_with(w, GT_OPTIONS(gt_to_local_options, .gradient_layout = gradient));
  return gt_backward(gt_sum(gt_mul(part, gt_scalar(factor)), GT_ALL_DIMS, false));
}

static void gradients_of_parts_are_summed_if_asked(void **state) {
  const int size = gt_world_size();
  const double sum = size * (size + 1) / 2.0;
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(2), GT_F32, ALL(GT_B)));
  CHECK(backward_by(w, gt_rank() + 1, ALL(GT_P)));
  CHECK_VALUES(gt_grad(w), sum, sum);
  w = gt_parameter(gt_ones(GT_SHAPE(2), GT_F32, GT_ON(two_axes(), GT_B, GT_S(0))));
  CHECK(backward_by(w, gt_rank() + 1, GT_ON(two_axes(), GT_P, GT_S(-1))));
  CHECK_VALUES(gt_grad(w), size == 2 ? 3 : 4, size == 2 ? 3 : 6);
  CHECK_REFUSED(backward_by(w, 1, ALL(GT_P)), "to_local: the parts of * cannot have gradients*");
}

static void gradients_of_copies_must_be_equal(void **state) {
  const gt_layout unsaid = {0};
  const char *refusal =
      "gt_to_local: ranks 0 and 1 have different gradients*gradient_layout of GT_P*";
  for (gt_dtype dtype = GT_F16; dtype <= GT_F64; dtype++) {
    job_case("%s", gt_dtype_name(dtype));
    gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(3, 50), dtype, ALL(GT_B)));
    const double last_place = dtype == GT_F64 ? 0x1p-52 : dtype == GT_F32 ? 0x1p-23 : 0x1p-10;
    CHECK(backward_by(w, 1 + gt_rank() * last_place, unsaid));
    CHECK(backward_by(w, 0, unsaid));
    CHECK(backward_by(w, INFINITY, unsaid));
    CHECK_REFUSED(backward_by(w, gt_rank() + 1, unsaid), refusal);
    CHECK_REFUSED(backward_by(w, gt_rank() ? -1 : 1, unsaid), refusal);
    CHECK_REFUSED(backward_by(w, gt_rank() ? INFINITY : 1, unsaid), refusal);
    CHECK(backward_by(w, gt_rank() + 1, ALL(GT_B)));
  }
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(4), GT_F32, GT_ON(two_axes(), GT_S(0), GT_B)));
  const int shard = gt_rank() / (gt_world_size() / 2);
  CHECK(backward_by(w, shard + 1, unsaid));
  CHECK_VALUES(gt_grad(w), 1, 1, 2, 2);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(ranks_outside_a_step_keep_up_with_it),
                                     JOB_TEST(what_sends_nothing_waits_for_no_one),
                                     JOB_TEST(ranks_may_read_one_value_in_different_ways),
                                     JOB_TEST(a_write_of_the_whole_forgets_the_past),
                                     JOB_TEST(local_work_and_unused_dimensions_may_differ),
                                     JOB_TEST(only_a_ranks_own_shard_of_host_data_counts),
                                     JOB_TEST(many_equal_tensors_from_the_host_pass),
                                     JOB_TEST(global_draws_use_the_first_ranks_seed),
                                     JOB_TEST(a_recomputation_draws_with_the_shared_seed),
                                     JOB_TEST(every_run_of_a_graph_draws_with_the_shared_seed),
                                     JOB_TEST(a_replay_meets_once_in_each_group),
                                     JOB_TEST(gradients_of_parts_are_summed_if_asked),
                                     JOB_TEST(gradients_of_copies_must_be_equal)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
