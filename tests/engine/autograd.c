/* The tape: accumulation, what it saves, buckets and recomputation. */
#include "tests/engine/job.h"

#include <sys/resource.h>

static gt_tensor total(gt_tensor t) {
  return gt_sum(t, GT_ALL_DIMS, false);
}

static void gradients_add_up_until_they_are_dropped(void **state) {
  const gt_layout layouts[] = {HERE, ALL(GT_B), ALL(GT_S(0)), ALL(GT_P)};
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    gt_tensor x = gt_parameter(VECTOR(layouts[i], 1, 2, 3));
    CHECK(gt_is_null(gt_grad(x)));
    CHECK(gt_backward(total(gt_add(gt_mul(x, x), x))));
    gt_tensor first = gt_grad(x);
    CHECK(gt_backward(total(x)));
    CHECK_VALUES(gt_grad(x), 4, 6, 8);
    CHECK_VALUES(first, 3, 5, 7);
    CHECK(gt_zero_grad(x) && gt_is_null(gt_grad(x)));
  }
}

static void leaves_and_given_gradients_share_nothing(void **state) {
  gt_tensor a = gt_parameter(VECTOR(ALL(GT_B), 1, 2));
  gt_tensor b = gt_parameter(VECTOR(ALL(GT_B), 3, 4));
  gt_tensor given = VECTOR(ALL(GT_B), 5, 6);
  CHECK(gt_backward_with(gt_add(a, b), GT_OPTIONS(gt_backward_options, .gradient = given)));
  CHECK(gt_backward(total(a)));
  CHECK_VALUES(gt_grad(a), 6, 7);
  CHECK_VALUES(gt_grad(b), 5, 6);
  CHECK_VALUES(given, 5, 6);
}

static void micro_batches_are_reduced_once(void **state) {
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(2, 3), GT_F32, ALL(GT_B)));
  gt_tensor b = gt_parameter(gt_zeros(GT_SHAPE(2), GT_F32, ALL(GT_B)));
  for (int batch = 1; batch <= 3; batch++) {
    CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 0);
    gt_tensor x = gt_full(GT_SHAPE(5, 3), batch, GT_F32, ALL(GT_S(0)));
    CHECK(gt_backward_with(total(gt_linear(x, w, b)),
                           GT_OPTIONS(gt_backward_options, .more_follow = batch < 3)));
  }
  CHECK_VALUES(gt_grad(w), 30, 30, 30, 30, 30, 30);
  CHECK_VALUES(gt_grad(b), 15, 15);
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), gt_world_size() > 1 ? 2 : 0);
}

static void reading_a_gradient_finishes_it(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 1));
  gt_tensor x = VECTOR(ALL(GT_S(0)), 1, 2, 3);
  for (int pass = 1; pass <= 2; pass++) {
    CHECK(gt_backward_with(total(gt_mul(w, x)),
                           GT_OPTIONS(gt_backward_options, .more_follow = true)));
    CHECK_EQUAL(gt_layout_of(gt_grad(w)).sbp[0], GT_B);
    CHECK_VALUES(gt_grad(w), 6 * pass);
  }
}

/* Rank 0 turns from one bucket to another, and then sends to rank 1, which is only in the first. */
static void buckets_on_overlapping_placements_do_not_deadlock(void **state) {
  if (gt_world_size() < 3)
    skip();
  gt_placement left = gt_placement_create(test_device, GT_SHAPE(2), (int[]){0, 1});
  gt_placement right = gt_placement_create(test_device, GT_SHAPE(2), (int[]){2, 0});
  gt_tensor x = gt_parameter(VECTOR(GT_ON(left, GT_S(0)), 1, 2));
  gt_tensor u = gt_parameter(VECTOR(GT_ON(right, GT_B), 3));
  gt_tensor v = gt_parameter(VECTOR(GT_ON(left, GT_B), 5));
  gt_tensor first = gt_to_global(x, GT_ON(right, GT_S(0)));
  gt_tensor second = gt_mul(first, u);
  gt_tensor third = gt_mul(x, v);
  CHECK(gt_backward(total(gt_add(gt_to_global(second, GT_ON(left, GT_S(0))), third))));
  CHECK_VALUES(gt_grad(x), 8, 8);
  CHECK_VALUES(gt_grad(u), 3);
  CHECK_VALUES(gt_grad(v), 3);
}

/* The first bucket fills and starts while the pass still has a gradient to make. */
static void gradients_larger_than_a_bucket_are_all_reduced(void **state) {
  const int64_t lengths[] = {5, 3, 7 << 20, 2};
  gt_tensor x = VECTOR(ALL(GT_S(0)), 1, 2, 3);
  gt_tensor w[COUNT_OF(lengths)];
  gt_tensor loss = gt_scalar(0);
  for (int i = 0; i < COUNT_OF(lengths); i++) {
    w[i] = gt_parameter(gt_ones(GT_SHAPE(1, lengths[i]), GT_F32, ALL(GT_B)));
    gt_tensor ends = gt_slice(w[i], 1, 0, INT64_MAX, lengths[i] - 1);
    loss = gt_add(loss, total(gt_mul(ends, gt_unsqueeze(x, 1))));
  }
  CHECK(gt_backward(loss));
  for (int i = 0; i < COUNT_OF(lengths); i++)
    CHECK_VALUES(gt_slice(gt_grad(w[i]), 1, 0, INT64_MAX, lengths[i] - 1), 6, 6);
  CHECK_EQUAL(gt_collective_bytes(GT_ALL_REDUCE) > 28 << 20, gt_world_size() > 1);
}

/* More than one launch packs, with lengths that leave gaps, and dtypes that cannot share a sum. */
static void many_small_gradients_keep_their_own_values(void **state) {
  enum { COUNT = 150, LONGEST = 11 };
  gt_tensor x = gt_unsqueeze(VECTOR(ALL(GT_S(0)), 1, 2, 4), 1);
  gt_tensor w[COUNT];
  gt_tensor slopes[COUNT];
  gt_tensor loss = gt_scalar(0);
  for (int i = 0; i < COUNT; i++) {
    gt_dtype dtype = i % 30 == 7 ? GT_BF16 : i % 30 == 8 ? GT_F64 : GT_F32;
    gt_shape shape = GT_SHAPE(1, i % 50 == 9 ? 0 : 1 + i % LONGEST);
    w[i] = gt_parameter(gt_ones(shape, dtype, ALL(GT_B)));
    slopes[i] = gt_cast(gt_randint(-16, 16, shape, GT_I64, ALL(GT_B)), dtype);
    gt_tensor product = gt_mul(w[i], gt_mul(slopes[i], gt_cast(x, dtype)));
    loss = gt_add(loss, gt_cast(total(product), GT_F32));
  }
  CHECK(gt_backward(loss));
  for (int i = 0; i < COUNT; i++)
    CHECK_SAME(gt_grad(w[i]), gt_mul(slopes[i], gt_scalar(7)), 0);
}

static void backward_frees_the_tape_unless_it_is_kept(void **state) {
  gt_tensor x = gt_parameter(gt_ones(GT_SHAPE(200), GT_F32, ALL(GT_B)));
  CHECK(gt_backward(total(x)));
  size_t before = gt_memory_in_use(test_device);
  gt_scope scope = gt_scope_begin();
  gt_tensor loss = gt_scope_return(scope, total(gt_sin(gt_cumsum(gt_sin(gt_cumsum(x, 0)), 0))));
  CHECK(gt_backward_with(loss, GT_OPTIONS(gt_backward_options, .keep_graph = true)));
  CHECK(gt_memory_in_use(test_device) >= before + 1600);
  CHECK(gt_backward(loss));
  CHECK(gt_memory_in_use(test_device) < before + 800);
  CHECK_REFUSED(gt_backward(loss), "freed what sin saved*keep_graph");
}

static void a_long_tape_needs_no_deep_stack(void **state) {
  if (gt_world_size() > 1)
    skip();
  gt_tensor x = gt_parameter(VECTOR(GT_LOCAL(GT_CPU), 1));
  gt_tensor y = gt_neg(x);
  for (int i = 0; i < 20000; i++) {
    gt_tensor next = gt_neg(y);
    gt_release(y);
    y = next;
  }
  struct rlimit usual;
  CHECK(!getrlimit(RLIMIT_STACK, &usual));
  CHECK(!setrlimit(RLIMIT_STACK, &(struct rlimit){512 << 10, usual.rlim_max}));
  CHECK(gt_backward(y));
  gt_release(y);
  CHECK(!setrlimit(RLIMIT_STACK, &usual));
  CHECK_VALUES(gt_grad(x), -1);
}

static void misuse_of_gradients_is_refused(void **state) {
  gt_tensor x = gt_parameter(VECTOR(ALL(GT_S(0)), 1, 2));
  gt_tensor c = VECTOR(ALL(GT_S(0)), 3, 4);
  gt_tensor y = gt_mul(x, c);
  CHECK_REFUSED(gt_backward(y), "not a single element");
  CHECK_REFUSED(gt_backward(total(gt_detach(y))), "depends on no leaf");
  CHECK_REFUSED(gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = total(c))),
                "must be a float tensor of shape \\[2]");
  CHECK_NO_TENSOR(gt_grad(y), "only leaves keep gradients");
  CHECK_REFUSED(gt_set_requires_grad(y, true), "is not a leaf");
  CHECK_NO_TENSOR(gt_parameter(gt_cast(c, GT_I32)), "only floats have gradients");
  CHECK(gt_set_grad_enabled(false) && !gt_requires_grad(gt_mul(x, c)));
  CHECK(!gt_set_grad_enabled(true));
  CHECK(gt_write(c, NULL, VECTOR(ALL(GT_B), 0)));
  CHECK_REFUSED(gt_backward(total(y)), "mul saved*has since been written");
  CHECK(gt_backward(total(gt_mul(x, c))));
  CHECK_VALUES(gt_grad(x), 0, 4);
}

static int calls;

static gt_tensor block(const gt_tensor *inputs, void *weight) {
  calls++;
  gt_tensor hidden = gt_dropout(gt_tanh(gt_linear(inputs[0], *(gt_tensor *)weight, GT_NONE)), 0.5);
  return gt_mul(gt_sin(hidden), hidden);
}

static gt_tensor two_blocks(const gt_tensor *inputs, void *weight) {
  gt_tensor hidden = gt_recompute(block, inputs, 1, weight);
  return block(&hidden, weight);
}

typedef struct outcome {
  gt_tensor loss, x_gradient, w_gradient, next_draw;
  size_t held;
} outcome;

static outcome train(gt_layout rows, bool recompute) {
  gt_manual_seed(5);
  gt_layout whole = gt_layout_broadcast(rows.placement);
  gt_tensor x = gt_parameter(gt_randn(GT_SHAPE(30, 8), GT_F32, rows));
  gt_tensor w = gt_parameter(gt_randn(GT_SHAPE(8, 8), GT_F32, whole));
  size_t before = gt_memory_in_use(test_device);
  gt_scope scope = gt_scope_begin();
  gt_autocast_begin(test_device, GT_BF16);
  gt_tensor y = recompute ? gt_recompute(block, &x, 1, &w) : block(&x, &w);
  y = recompute ? gt_recompute(two_blocks, &y, 1, &w) : block((gt_tensor[]){block(&y, &w)}, &w);
  outcome result = {.loss = gt_scope_return(scope, total(y))};
  gt_autocast_end();
  result.held = gt_memory_in_use(test_device) - before;
  CHECK(gt_backward(result.loss));
  result.x_gradient = gt_grad(x);
  result.w_gradient = gt_grad(w);
  result.next_draw = gt_rand(GT_SHAPE(4), GT_F32, whole);
  return result;
}

static void recomputation_gives_the_same_bits_in_less_memory(void **state) {
  const gt_layout layouts[] = {HERE, ALL(GT_S(0)), ALL(GT_S(1))};
  gt_set_deterministic(true);
  train(HERE, false); /* a library may allocate on its first call */
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    outcome plain = train(layouts[i], false);
    calls = 0;
    outcome again = train(layouts[i], true);
    CHECK_EQUAL(calls, 6);
    CHECK_SAME(again.loss, plain.loss, 0);
    CHECK_SAME(again.x_gradient, plain.x_gradient, 0);
    CHECK_SAME(again.w_gradient, plain.w_gradient, 0);
    CHECK_SAME(again.next_draw, plain.next_draw, 0);
    CHECK(again.held < plain.held / 2);
  }
  gt_set_deterministic(false);
}

static gt_tensor fickle(const gt_tensor *inputs, void *context) {
  return calls++ ? gt_cos(inputs[0]) : gt_sin(inputs[0]);
}

static gt_tensor cube(const gt_tensor *inputs, void *context) {
  return gt_mul(gt_mul(inputs[0], inputs[0]), inputs[1]);
}

static void recomputation_notices_a_change(void **state) {
  gt_tensor inputs[] = {gt_parameter(VECTOR(ALL(GT_B), 2)), VECTOR(ALL(GT_B), 3)};
  calls = 0;
  CHECK_REFUSED(gt_backward(gt_recompute(fickle, inputs, 1, NULL)), "made different calls");
  gt_tensor y = gt_recompute(cube, inputs, 2, NULL);
  CHECK(gt_backward_with(y, GT_OPTIONS(gt_backward_options, .keep_graph = true)));
  CHECK(gt_backward(y));
  CHECK_VALUES(gt_grad(inputs[0]), 24);
  y = gt_recompute(cube, inputs, 2, NULL);
  CHECK(gt_write(inputs[1], NULL, VECTOR(ALL(GT_B), 4)));
  CHECK_REFUSED(gt_backward(y), "written");
  CHECK_NO_TENSOR(gt_recompute(NULL, inputs, 1, NULL), "needs a function");
}

/* The tensor would hold the tape, and the tape the tensor. The teardown finds such a leak. */
static void a_tensor_that_the_tape_holds_cannot_be_given_a_history(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 3));
  for (int recomputed = 0; recomputed < 2; recomputed++) {
    gt_tensor inputs[] = {gt_parameter(VECTOR(ALL(GT_B), 2)), w};
    gt_set_requires_grad(inputs[0], !recomputed);
    gt_scope scope = gt_scope_begin();
    gt_tensor y = recomputed ? gt_recompute(cube, inputs, 2, NULL) : cube(inputs, NULL);
    gt_set_requires_grad(inputs[0], false);
    CHECK_REFUSED(gt_write(inputs[0], NULL, y), "the tape still holds the base");
    CHECK_VALUES(inputs[0], 2);
    CHECK(gt_write(inputs[0], NULL, gt_detach(y)));
    gt_scope_end(scope);
    CHECK(gt_write(inputs[0], NULL, w) && gt_backward(inputs[0]));
    CHECK_VALUES(gt_grad(w), recomputed + 1);
  }
}

static void a_gradient_can_be_sent_through_a_layout(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 1, 2, 3));
  gt_tensor same = gt_box_gradient(w, ALL(GT_S(0)));
  CHECK_VALUES(same, 1, 2, 3);
  CHECK(gt_backward(gt_sum(gt_mul(same, same), GT_ALL_DIMS, false)));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), gt_world_size() > 1);
  CHECK_VALUES(gt_grad(w), 2, 4, 6);
  CHECK_NO_TENSOR(gt_box_gradient(w, HERE), "*must be global*");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(gradients_add_up_until_they_are_dropped),
      JOB_TEST(leaves_and_given_gradients_share_nothing),
      JOB_TEST(micro_batches_are_reduced_once),
      JOB_TEST(reading_a_gradient_finishes_it),
      JOB_TEST(buckets_on_overlapping_placements_do_not_deadlock),
      JOB_TEST(gradients_larger_than_a_bucket_are_all_reduced),
      JOB_TEST(many_small_gradients_keep_their_own_values),
      JOB_TEST(backward_frees_the_tape_unless_it_is_kept),
      JOB_TEST(a_long_tape_needs_no_deep_stack),
      JOB_TEST(a_gradient_can_be_sent_through_a_layout),
      JOB_TEST(misuse_of_gradients_is_refused),
      JOB_TEST(recomputation_gives_the_same_bits_in_less_memory),
      JOB_TEST(recomputation_notices_a_change),
      JOB_TEST(a_tensor_that_the_tape_holds_cannot_be_given_a_history),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
