/* What holds of every case on one rank: finite differences, autocast, and no leaks. */
#include "runtime/dtype.h"
#include "tests/engine/job.h"
#include "tests/ops/compare.h"

#include <math.h>

static problem p, exact;
static outcome got, wanted;

static void every_op_has_a_case(void **state) {
  int missing = 0;
  int ops = 0;
  for (const char *name; (name = gt_autocast_op_name(ops)); ops++) {
    bool found = false;
    for (int i = 0; i < case_count; i++)
      found |= case_calls(&cases[i], name);
    if (!found)
      print_error("cases.def has no case for %s\n", name);
    missing += !found;
  }
  gt_report("%d ops, %d cases", ops, case_count);
  assert_int_equal(missing, 0);
}

static double loss_at(host_tensor *operand, int64_t element, double step) {
  setting s = setting_one_rank(test_device);
  s.frozen = ~0U;
  double kept = operand->values[element];
  operand->values[element] += step;
  trial_run(&p, &s, &wanted);
  operand->values[element] = kept;
  double loss = 0;
  for (int r = 0; r < MOST_RESULTS; r++)
    loss += weighted_sum(&wanted.results[r], r);
  return loss;
}

/* Gives the number of elements that it checked, or -1 for a wrong gradient. */
static int check_differences(void) {
  const double step = 1e-6;
  /* Off the ties and kinks, where a derivative is only a convention. */
  for (int i = 0; i < p.count; i++)
    for (int64_t e = 0; p.differentiable >> i & 1U && e < shape_count(&p.operands[i].shape); e++)
      p.operands[i].values[e] += test_uniform(0.002, 0.02);
  setting s = setting_one_rank(test_device);
  trial_run(&p, &s, &got);
  assert_string_equal(got.error.text, "");
  for (int r = 0; r < MOST_RESULTS; r++)
    if (dtype_is_float(got.results[r].dtype) && got.results[r].dtype != GT_F64)
      return 0;
  int checked = 0;
  for (int i = 0; i < p.count; i++) {
    host_tensor *t = &p.operands[i];
    for (int64_t e = 0; p.differentiable >> i & 1U && e < shape_count(&t->shape); e++, checked++) {
      double slope = (loss_at(t, e, step) - loss_at(t, e, -step)) / (2 * step);
      if (fabs(slope - got.gradients[i].values[e]) <= 1e-6 * (1 + fabs(slope)))
        continue;
      label why = {""};
      label_append(&why, "the gradient of %c is %g at element %d, and the slope is %g", 'a' + i,
                   got.gradients[i].values[e], (int)e, slope);
      trial_print(&p, &s, why.text);
      return -1;
    }
  }
  return checked;
}

static void gradients_are_the_finite_differences(void **state) {
  /* A GPU's gradients are compared with the CPU's instead, which takes far fewer runs. */
  if (test_device != GT_CPU)
    skip();
  int elements = 0;
  int failures = 0;
  for (const op_case *c = cases; c < cases + case_count; c++) {
    if (!case_is_chosen(c) || case_calls(c, "detach"))
      continue;
    test_seed(case_seed(c));
    assert_true(problem_make(&p, c, PLAIN));
    int checked = check_differences();
    failures += checked < 0;
    elements += checked > 0 ? checked : 0;
  }
  gt_report("finite differences: %d elements", elements);
  assert_int_equal(failures, 0);
  assert_true(elements > 0);
}

/* The op that the expression calls last, or NULL if that is no row of the table. */
static const char *outermost_op(const op_case *c) {
  const char *name = NULL;
  for (int i = 0; (name = gt_autocast_op_name(i)); i++)
    if (!strncmp(c->text + strlen("gt_"), name, strlen(name)) &&
        c->text[strlen("gt_") + strlen(name)] == '(')
      break;
  return name;
}

/* `plain` is the result's dtype without autocast. */
static gt_dtype dtype_under_autocast(const char *op, gt_dtype low, gt_dtype plain) {
  if (!op || !dtype_is_float(plain) || plain == GT_F64)
    return plain;
  if (!strcmp(op, "add_layer_norm") || !strcmp(op, "add_rms_norm"))
    return low;
  gt_autocast_policy policy = gt_autocast_policy_of(op);
  if (policy == GT_AUTOCAST_FULL || !strcmp(op, "linear_cross_entropy"))
    return GT_F32;
  return policy == GT_AUTOCAST_LOW ? low : plain;
}

static bool follows_policy(const op_case *c, gt_dtype given, gt_dtype low) {
  setting s = setting_one_rank(test_device);
  if (!problem_make(&p, c, (variant){USUAL, given, given, GT_I32}))
    return true;
  trial_run(&p, &s, &got);
  gt_dtype expected = dtype_under_autocast(outermost_op(c), low, got.results[0].dtype);
  p.variant.autocast = low;
  trial_run(&p, &s, &got);
  label why = got.error;
  if (got.results[0].dtype != expected)
    label_append(&why, "the result is %s, not %s", gt_dtype_name(got.results[0].dtype),
                 gt_dtype_name(expected));
  if (!*why.text && !case_is_random(c)) {
    problem_widen(&exact, &p);
    trial_run(&exact, &s, &wanted);
    why = values_difference(&p, &got, &wanted);
  }
  if (*why.text)
    trial_print(&p, &s, why.text);
  return !*why.text;
}

static void autocast_follows_the_policy_table(void **state) {
  int failures = 0;
  for (const op_case *c = cases; c < cases + case_count; c++) {
    if (!case_is_chosen(c))
      continue;
    failures += !follows_policy(c, GT_F32, GT_BF16) + !follows_policy(c, GT_F32, GT_F16);
    failures += !follows_policy(c, GT_BF16, GT_BF16) + !follows_policy(c, GT_F16, GT_F16);
    failures += !follows_policy(c, GT_F64, GT_BF16);
  }
  assert_int_equal(failures, 0);
}

/* The first run may make a workspace that lasts. */
static void no_case_leaks_tensor_memory(void **state) {
  setting s = setting_one_rank(test_device);
  for (const op_case *c = cases; c < cases + case_count; c++) {
    assert_true(problem_make(&p, c, PLAIN));
    trial_run(&p, &s, &got);
    size_t before = gt_memory_in_use(test_device);
    trial_run(&p, &s, &got);
    if (gt_memory_in_use(test_device) != before)
      fail_msg("%s leaks", c->text);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_op_has_a_case),
      cmocka_unit_test(gradients_are_the_finite_differences),
      cmocka_unit_test(autocast_follows_the_policy_table),
      cmocka_unit_test(no_case_leaks_tensor_memory),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
