/* An index out of range is an error and never a wild access, in every op that takes indices. */
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/shape.h"
#include "tests/engine/job.h"

#include <stdlib.h>

enum { SIZE = 4 };

typedef enum use { EMBEDDING, SELECT, GATHER, SCATTER_ADD, LABELS, PROJECTED_LABELS, USES } use;

typedef struct lookup {
  use use;
  gt_tensor table, index;
} lookup;

/* The last would be 1 if it were cut to 32 bits. */
static const struct {
  gt_dtype dtype;
  int64_t value;
} BAD[] = {{GT_I32, -1},        {GT_I32, SIZE},      {GT_I32, INT32_MIN},
           {GT_I32, INT32_MAX}, {GT_I64, -1},        {GT_I64, SIZE},
           {GT_I64, INT64_MIN}, {GT_I64, INT64_MAX}, {GT_I64, (INT64_C(1) << 32) + 1}};

/* Every shard of an index has a bad one, so all ranks fail alike and the error can be returned, as
 * on one rank. Guards would hide a near miss from a memory checker, which needs the cache off. */
static int setup(void **state) {
  error_set_job(gt_rank(), 1, NULL);
  memory_set_guards(!getenv("GESTALT_MEMORY_CACHE"));
  return job_setup(state);
}

static bool takes_a_matrix(use u) {
  return u == GATHER || u == SCATTER_ADD;
}

/* Zeros, but for `value` at the odd places of a vector or on the diagonal of a matrix. */
static gt_tensor index_with(use u, int64_t value, gt_dtype dtype, gt_sbp sbp) {
  int64_t items[SIZE * SIZE] = {0};
  for (int i = 0; i < SIZE; i++)
    items[takes_a_matrix(u) ? i * SIZE + i : i | 1] = value;
  const gt_shape shape = takes_a_matrix(u) ? GT_SHAPE(SIZE, SIZE) : GT_SHAPE(SIZE);
  return gt_cast(gt_from_host(items, shape, GT_I64, ALL(sbp)), dtype);
}

static gt_tensor table_on(gt_sbp sbp, gt_dtype dtype) {
  return gt_parameter(gt_ones(GT_SHAPE(SIZE, SIZE), dtype, ALL(sbp)));
}

static gt_tensor forward(const lookup *l) {
  const gt_cross_entropy_options *sum =
      GT_OPTIONS(gt_cross_entropy_options, .reduction = GT_REDUCE_SUM);
  switch (l->use) {
  case EMBEDDING:
    return gt_embedding(l->table, l->index);
  case SELECT:
    return gt_index_select(l->table, 1, l->index);
  case GATHER:
    return gt_gather(l->table, 0, l->index);
  case SCATTER_ADD:
    return gt_scatter_add(l->table, 0, l->index, l->table);
  case LABELS:
    return gt_cross_entropy(l->table, l->index, sum);
  default:
    return gt_linear_cross_entropy(l->table, l->table, l->index, sum);
  }
}

static gt_tensor both_ways(void *context) {
  const lookup *l = context;
  gt_tensor loss = gt_sum(forward(l), GT_ALL_DIMS, false);
  gt_backward(loss);
  gt_zero_grad(l->table);
  return loss;
}

static void check_reported(use u, int64_t value) {
  label pattern = {""};
  label_append(&pattern, "%s %lld is out of range for* 4", u >= LABELS ? "label" : "index",
               (long long)value);
  CHECK_RAISES(gt_synchronize(), pattern.text);
}

/* A GPU has not yet said anything when the gradient's kernels meet the same index. */
static void check_layouts(use u, gt_sbp table_sbp, gt_sbp index_sbp) {
  for (int b = 0; b < COUNT_OF(BAD); b++) {
    job_case("use %d, SBPs %d and %d, bad index %d", u, table_sbp, index_sbp, b);
    gt_scope scope = gt_scope_begin();
    gt_set_deterministic(test_between(0, 1));
    both_ways(&(lookup){u, table_on(table_sbp, test_between(0, 1) ? GT_F32 : GT_BF16),
                        index_with(u, BAD[b].value, BAD[b].dtype, index_sbp)});
    check_reported(u, BAD[b].value);
    gt_scope_end(scope);
  }
  gt_set_deterministic(false);
}

static void on_every_layout(void **state) {
  const gt_sbp sbps[] = {GT_B, GT_S(0), GT_S(1), GT_P};
  for (use u = 0; u < USES; u++)
    for (int table = 0; table < COUNT_OF(sbps); table++)
      for (int index = 0; index < 2 + takes_a_matrix(u); index++)
        check_layouts(u, sbps[table], sbps[index]);
}

/* The index is changed through its address, which the tape cannot see. */
static void in_the_gradient_alone(void **state) {
  for (use u = 0; u < PROJECTED_LABELS; u++) {
    for (int b = 0; b < COUNT_OF(BAD); b++) {
      job_case("use %d, bad index %d", u, b);
      const gt_sbp sbp = b % 2 ? GT_B : GT_S(0);
      const lookup l = {u, table_on(GT_B, GT_F32), index_with(u, 0, BAD[b].dtype, sbp)};
      gt_shard saved;
      gt_shard bad;
      CHECK(gt_shard_of(l.index, NULL, &saved));
      CHECK(gt_shard_of(index_with(u, BAD[b].value, BAD[b].dtype, sbp), NULL, &bad));
      gt_tensor loss = gt_sum(forward(&l), GT_ALL_DIMS, false);
      CHECK(gt_synchronize());
      device_copy(saved.data, test_device, bad.data, test_device,
                  (size_t)shape_count(&bad.shape) * gt_dtype_size(bad.dtype));
      gt_backward(loss);
      check_reported(u, BAD[b].value);
    }
  }
}

static void in_a_replay_which_then_recovers(void **state) {
  for (use u = 0; u < USES; u++) {
    lookup l = {u, table_on(GT_S(0), GT_F32), index_with(u, 1, GT_I64, GT_B)};
    gt_graph *graph = gt_graph_create(both_ways, &l);
    const double expected = gt_item(gt_graph_run(graph));
    for (int b = COUNT_OF(BAD) - 3; b < COUNT_OF(BAD); b++) {
      job_case("use %d, bad index %d", u, b);
      CHECK(gt_write(l.index, NULL, index_with(u, 1, GT_I64, GT_B)));
      CHECK_EQUAL(gt_item(gt_graph_run(graph)), expected);
      CHECK(gt_write(l.index, NULL, index_with(u, BAD[b].value, GT_I64, GT_B)));
      gt_graph_run(graph);
      check_reported(u, BAD[b].value);
    }
    gt_graph_destroy(graph);
  }
}

static void an_empty_dimension_has_no_index_at_all(void **state) {
  gt_tensor empty = gt_ones(GT_SHAPE(0, 1), GT_F32, ALL(GT_B));
  gt_tensor vector = gt_zeros(GT_SHAPE(1), GT_I64, ALL(GT_B));
  gt_tensor matrix = gt_unsqueeze(vector, 0);
  gt_tensor source = gt_cast(matrix, GT_F32);
  CHECK_RAISES((gt_embedding(empty, vector), gt_synchronize()), "out of range");
  CHECK_RAISES((gt_index_select(empty, 0, vector), gt_synchronize()), "out of range");
  CHECK_RAISES((gt_gather(empty, 0, matrix), gt_synchronize()), "out of range");
  CHECK_RAISES((gt_scatter_add(empty, 0, matrix, source), gt_synchronize()), "out of range");
  CHECK_RAISES((gt_cross_entropy(gt_transpose(empty, 0, 1), vector, NULL), gt_synchronize()),
               "out of range");
  CHECK_RAISES((gt_linear_cross_entropy(source, empty, vector, NULL), gt_synchronize()),
               "out of range");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, job_teardown)

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {TEST(on_every_layout), TEST(in_the_gradient_alone),
                                     TEST(in_a_replay_which_then_recovers),
                                     TEST(an_empty_dimension_has_no_index_at_all)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
