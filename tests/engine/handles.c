/* Handles, scopes, returned errors, views and memory. */
#include "tests/engine/job.h"

#include <math.h>
#include <string.h>

static void a_scope_releases_what_it_owns(void **state) {
  size_t before = gt_memory_in_use(test_device);
  gt_scope scope = gt_scope_begin();
  gt_tensor t = gt_ones(GT_SHAPE(1000), GT_F32, ALL(GT_B));
  CHECK(gt_memory_in_use(test_device) >= before + 4000);
  gt_scope_end(scope);
  CHECK_EQUAL(gt_memory_in_use(test_device), before);
  CHECK_NO_TENSOR(gt_neg(t), "neg: the handle is stale");
  CHECK_RAISES(gt_release(t), "gt_release: the handle is stale");
  CHECK_RAISES(gt_scope_end(scope), "the scope has already ended");
}

static void a_handle_stays_stale_when_its_slot_is_reused(void **state) {
  gt_tensor old = VECTOR(HERE, 1);
  gt_release(old);
  gt_tensor fresh = VECTOR(HERE, 2);
  CHECK_REFUSED(!isnan(gt_item(old)), "the handle is stale");
  CHECK_EQUAL(gt_item(fresh), 2);
  CHECK_NO_TENSOR(gt_neg((gt_tensor){UINT64_MAX, 0}), "the handle is stale");
}

/* tests/hazards tries every tensor that a function takes directly. */
static void a_stale_handle_in_options_is_not_taken_for_an_absent_one(void **state) {
  gt_tensor x = gt_parameter(gt_ones(GT_SHAPE(2, 2, 2, 2), GT_F32, HERE));
  gt_tensor labels = gt_zeros(GT_SHAPE(2, 2, 2), GT_I64, HERE);
  gt_tensor old = VECTOR(HERE, 1);
  gt_release(old);
  const gt_attention_options *attentions[] = {
      GT_OPTIONS(gt_attention_options, .bias = old),
      GT_OPTIONS(gt_attention_options, .query_seq_start = old),
      GT_OPTIONS(gt_attention_options, .key_seq_start = old),
      GT_OPTIONS(gt_attention_options, .key_seq_len = old)};
  for (int i = 0; i < COUNT_OF(attentions); i++)
    CHECK_NO_TENSOR(gt_attention(x, x, x, attentions[i]), "the handle is stale");
  CHECK_NO_TENSOR(
      gt_cross_entropy(x, labels, GT_OPTIONS(gt_cross_entropy_options, .class_weights = old)),
      "the handle is stale");
  CHECK_NO_TENSOR(gt_batch_norm(x, (gt_batch_norm_layer){0},
                                GT_OPTIONS(gt_batch_norm_options, .residual = old)),
                  "the handle is stale");
  CHECK_REFUSED(gt_backward_with(x, GT_OPTIONS(gt_backward_options, .gradient = old)),
                "the handle is stale");
}

static void results_can_leave_a_scope(void **state) {
  gt_scope outer = gt_scope_begin();
  gt_scope inner = gt_scope_begin();
  gt_tensor kept = gt_retain(VECTOR(HERE, 1));
  gt_scope forgotten = gt_scope_begin();
  gt_tensor lost = VECTOR(HERE, 2);
  gt_tensor passed = gt_scope_return(inner, gt_add(kept, lost));
  CHECK_VALUES(passed, 3);
  CHECK_NO_TENSOR(gt_neg(lost), "stale");
  CHECK_RAISES(gt_scope_end(forgotten), "already ended");
  gt_scope_end(outer);
  CHECK_NO_TENSOR(gt_neg(passed), "stale");
  CHECK_VALUES(kept, 1);
  gt_release(kept);
  gt_release(GT_NONE);
}

static void a_failure_is_passed_along_and_its_message_kept(void **state) {
  gt_tensor a = gt_ones(GT_SHAPE(4, 5), GT_F32, ALL(GT_S(0)));
  gt_tensor b = gt_ones(GT_SHAPE(3, 2), GT_F32, ALL(GT_B));
  gt_tensor loss = gt_sum(gt_relu(gt_matmul(a, b)), GT_ALL_DIMS, false);
  CHECK(gt_is_null(loss) && !gt_backward(loss) && isnan(gt_item(loss)));
  CHECK_NO_TENSOR(loss, "matmul: *a is \\[4, 5] f32 S(0), b is \\[3, 2] f32 B");
  CHECK(!gt_error());
  /* A failed bias must not pass for an absent one. */
  CHECK_NO_TENSOR(gt_linear(a, a, loss), "the null result of a call that failed");
  CHECK_NO_TENSOR(gt_neg(GT_NONE), "GT_NONE was given");
  CHECK_REFUSED(gt_fail("my own %d", 7), "my own 7");
}

static void placements_do_not_mix(void **state) {
  gt_tensor global = VECTOR(ALL(GT_B), 1);
  gt_placement grid = gt_placement_create(test_device, GT_SHAPE(1, 1), NULL);
  CHECK_NO_TENSOR(gt_add(global, VECTOR(HERE, 1)), "different placements*\\[0*(local)");
  CHECK_NO_TENSOR(gt_add(global, VECTOR(gt_layout_broadcast(grid), 1)), "\\[0*and*\\[\\[0]]");
}

static void options_may_be_older_but_not_newer(void **state) {
  struct {
    gt_backward_options known;
    int64_t later;
  } options = {{.size = sizeof options}, 0};
  gt_tensor x = gt_parameter(VECTOR(HERE, 1));
  CHECK(gt_backward_with(x, &options.known));
  CHECK(gt_backward_with(x, &(gt_backward_options){sizeof(size_t), .gradient = VECTOR(HERE, 9)}));
  CHECK_VALUES(gt_grad(x), 2);
  options.later = 1;
  CHECK_REFUSED(gt_backward_with(x, &options.known), "a field that this version");
  CHECK_REFUSED(gt_backward_with(x, &(gt_backward_options){0}), "Make them with GT_OPTIONS");
}

static void a_view_is_read_only_and_goes_stale_on_any_layout(void **state) {
  const gt_layout layouts[] = {HERE, ALL(GT_B), ALL(GT_S(0)), ALL(GT_P)};
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    gt_tensor base = VECTOR(layouts[i], 1, 2, 3, 4, 5, 6);
    gt_tensor view = gt_slice(gt_reshape(base, GT_SHAPE(3, 2)), 0, 1, 2, 1);
    gt_tensor copy = gt_contiguous(view);
    gt_tensor detached = gt_detach(base);
    CHECK_REFUSED(gt_write(view, NULL, copy), "a view is read-only");
    CHECK(gt_write(base, (int64_t[]){2}, VECTOR(layouts[i], 9)));
    CHECK_NO_TENSOR(gt_neg(view), "is stale, because its base has been written");
    CHECK_NO_TENSOR(gt_neg(detached), "is stale");
    CHECK_EQUAL(gt_size(view, -1), 2);
    CHECK_VALUES(copy, 3, 4);
    CHECK_VALUES(base, 1, 2, 9, 4, 5, 6);
  }
}

static gt_tensor independent_of(gt_tensor t, int way) {
  switch (way) {
  case 0:
    return gt_to_global(t, ALL(GT_B));
  case 1:
    return gt_cast(t, GT_F32);
  case 2:
    return gt_to_device(t, test_device);
  case 3:
    return gt_contiguous(t);
  case 4:
    return gt_parameter(t);
  default:
    return gt_to_local(t);
  }
}

static void tensors_that_share_memory_never_see_each_others_writes(void **state) {
  gt_set_grad_enabled(false);
  for (int way = 0; way < 6; way++) {
    job_case("way %d", way);
    gt_tensor first = VECTOR(ALL(GT_B), 1, 2);
    gt_tensor second = independent_of(first, way);
    gt_tensor third = independent_of(gt_reshape(first, GT_SHAPE(2)), way);
    CHECK(gt_write(second, NULL, VECTOR(gt_layout_of(second), 7)));
    CHECK_VALUES(first, 1, 2);
    CHECK(gt_write(first, NULL, VECTOR(ALL(GT_B), 8, 9)));
    CHECK_VALUES(second, 7, 2);
    CHECK_VALUES(third, 1, 2);
  }
  gt_set_grad_enabled(true);
}

static void reading_checks_its_buffer(void **state) {
  gt_tensor t = VECTOR(ALL(GT_S(0)), 1.5, -2, 3);
  int32_t whole[3] = {0};
  char text[100];
  CHECK_REFUSED(gt_to_host(t, GT_F64, whole, sizeof whole), "needs 24 bytes as f64*has 12");
  CHECK_REFUSED(!isnan(gt_item(t)), "not a single element");
  CHECK(gt_to_host(t, GT_I32, whole, sizeof whole));
  CHECK(whole[0] == 1 && whole[1] == -2 && whole[2] == 3);
  CHECK(gt_describe(t, text, sizeof text) > 0 && strstr(text, "[3] f32 S(0) on c") == text);
}

static void memory_is_counted_and_can_be_given_back(void **state) {
  const int64_t bytes = 24 << 20;
  gt_memory_trim(test_device);
  gt_memory_reset_peak(test_device);
  size_t used = gt_memory_in_use(test_device);
  size_t reserved = gt_memory_reserved(test_device);
  gt_tensor large = gt_zeros(GT_SHAPE(bytes), GT_U8, HERE);
  CHECK(gt_memory_reserved(test_device) >= gt_memory_in_use(test_device));
  gt_release(large);
  CHECK_NEAR(gt_memory_peak(test_device), used + bytes, 4096);
  gt_memory_trim(test_device);
  CHECK(gt_memory_reserved(test_device) <= reserved);
}

static void running_out_of_memory_can_be_survived(void **state) {
  if (gt_world_size() > 1)
    skip();
  CHECK_NO_TENSOR(gt_zeros(GT_SHAPE((int64_t)1 << 50), GT_F32, HERE), "out of * memory");
  CHECK_NO_TENSOR(gt_zeros(GT_SHAPE((int64_t)1 << 40, (int64_t)1 << 40), GT_F32, HERE),
                  "overflows");
  CHECK_VALUES(gt_ones(GT_SHAPE(2), GT_F32, HERE), 1, 1);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_scope_releases_what_it_owns),
      JOB_TEST(a_handle_stays_stale_when_its_slot_is_reused),
      JOB_TEST(a_stale_handle_in_options_is_not_taken_for_an_absent_one),
      JOB_TEST(results_can_leave_a_scope),
      JOB_TEST(a_failure_is_passed_along_and_its_message_kept),
      JOB_TEST(placements_do_not_mix),
      JOB_TEST(options_may_be_older_but_not_newer),
      JOB_TEST(a_view_is_read_only_and_goes_stale_on_any_layout),
      JOB_TEST(tensors_that_share_memory_never_see_each_others_writes),
      JOB_TEST(reading_checks_its_buffer),
      JOB_TEST(memory_is_counted_and_can_be_given_back),
      JOB_TEST(running_out_of_memory_can_be_survived),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
