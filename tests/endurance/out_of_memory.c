/* Each allocation of tensor memory fails in turn. Every one goes through pool_take, which this
 * program stands in for. */
#include "runtime/pool.h"
#include "tests/endurance/learner.h"
#include "tests/engine/job.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { TRY_AND_RETRY = 2, FEWEST_ALLOCATIONS = 50 };

static int to_grant, to_refuse;
static bool has_refused;

block *pool_take(pool *from, size_t bytes) {
  static __typeof__(pool_take) *real;
  if (!real)
    real = dlsym(RTLD_NEXT, "pool_take");
  if (to_refuse > 0 && to_grant-- <= 0) {
    to_refuse--;
    has_refused = true;
    return NULL;
  }
  return real(from, bytes);
}

static void refuse_after(int granted, int refused) {
  to_grant = granted;
  to_refuse = refused;
  has_refused = false;
}

static int64_t length(void) {
  return test_device == GT_CPU ? 3 : 48;
}

/* Gives the first loss. A learner that has met a failure must be able to train again. */
static double train(gt_layout rows, bool mixed, int granted, int refused) {
  const size_t before = gt_memory_in_use(test_device);
  double loss = NAN;
  learner l;
  gt_manual_seed(0);
  gt_scope scope = gt_scope_begin();
  refuse_after(granted, refused);
  const bool created = learner_create(&l, rows, mixed);
  if (created)
    loss = learner_step(&l, 2, length());
  to_refuse = 0;
  if (has_refused && refused >= TRY_AND_RETRY)
    CHECK_REFUSED(!gt_error(), "out of c* memory");
  if (created)
    CHECK(isfinite(learner_step(&l, 2, length())));
  learner_destroy(&l);
  gt_scope_end(scope);
  CHECK(!gt_error());
  gt_clear_error();
  CHECK_EQUAL(gt_memory_in_use(test_device), before);
  return loss;
}

static void refuse_each(gt_layout rows, bool mixed, int refused) {
  int granted = 0;
  do {
    job_case("allocation %d", granted);
    train(rows, mixed, granted++, refused);
  } while (has_refused);
  CHECK(granted > FEWEST_ALLOCATIONS);
}

static void a_retry_that_succeeds_changes_nothing(void **state) {
  gt_set_deterministic(true);
  const double expected = train(HERE, false, 0, 0);
  CHECK_EQUAL(train(HERE, false, FEWEST_ALLOCATIONS / 2, 1), expected);
  CHECK(has_refused);
  gt_set_deterministic(false);
}

static void one_allocation_fails(void **state) {
  refuse_each(ALL(GT_S(0)), true, TRY_AND_RETRY);
}

static void every_later_allocation_fails_too(void **state) {
  refuse_each(HERE, false, INT_MAX);
}

/* On a GPU the second run is the capture. */
static void an_allocation_fails_in_a_graph(void **state) {
  int granted = 0;
  do {
    job_case("allocation %d", granted);
    const size_t before = gt_memory_in_use(test_device);
    learner l;
    gt_scope scope = gt_scope_begin();
    CHECK(learner_create(&l, HERE, true));
    l.batch = GT_SHAPE(2, length());
    gt_graph *graph = gt_graph_create(learner_train, &l);
    CHECK(isfinite(gt_item(gt_graph_run(graph))));
    refuse_after(granted++, TRY_AND_RETRY);
    gt_tensor loss = gt_graph_run(graph);
    to_refuse = 0;
    if (has_refused)
      CHECK_NO_TENSOR(loss, "out of c* memory");
    for (int i = 0; i < gt_model_parameter_count(l.model); i++)
      gt_zero_grad(gt_model_parameters(l.model)[i]); /* a step that failed may leave some */
    for (int run = 0; run < 2; run++)
      CHECK(isfinite(gt_item(gt_graph_run(graph))));
    gt_graph_destroy(graph);
    learner_destroy(&l);
    gt_scope_end(scope);
    CHECK_EQUAL(gt_memory_in_use(test_device), before);
  } while (has_refused);
  CHECK(granted > FEWEST_ALLOCATIONS);
}

/* The second such product is timed, with a workspace that is taken just after the result. */
static void timing_is_left_out_where_it_has_no_room(void **state) {
  enum { SIDE = 64, TERMS = 1 << 16 };
  if (test_device != GT_CUDA)
    skip();
  gt_tensor a = gt_ones(GT_SHAPE(SIDE, TERMS), GT_BF16, HERE);
  gt_tensor b = gt_ones(GT_SHAPE(TERMS, SIDE), GT_BF16, HERE);
  gt_matmul(a, b);
  refuse_after(1, TRY_AND_RETRY);
  gt_tensor product = gt_matmul(a, b);
  to_refuse = 0;
  CHECK(has_refused);
  CHECK_VALUES(gt_min(product, GT_ALL_DIMS, false), TERMS);
}

int main(int argc, char **argv) {
  setenv("OMP_NUM_THREADS", "1", true);
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_retry_that_succeeds_changes_nothing), JOB_TEST(one_allocation_fails),
      JOB_TEST(every_later_allocation_fails_too), JOB_TEST(an_allocation_fails_in_a_graph),
      JOB_TEST(timing_is_left_out_where_it_has_no_room)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
