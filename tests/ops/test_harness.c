/* The harness can fail: it passes ops that are declared rightly, and catches each kind of slip. */
#include "runtime/shape.h"
#include "tests/engine/job.h"
#include "tests/ops/law.h"

static const gt_op *under_test;

/* out[i] is the sum over j of a[i, j] b[i, j]. */
static void row_products(const gt_kernel_call *call) {
  const double *a = call->in[0].data;
  const double *b = call->in[1].data;
  double *out = call->out[0].data;
  int64_t columns = call->in[0].shape.dims[1];
  for (int64_t i = 0; i < call->out[0].shape.dims[0]; i++) {
    out[i] = 0;
    for (int64_t j = 0; j < columns; j++)
      out[i] += a[i * columns + j] * b[i * columns + j];
  }
}

static void squared_row_products(const gt_kernel_call *call) {
  row_products(call);
  double *out = call->out[0].data;
  for (int64_t i = 0; i < call->out[0].shape.dims[0]; i++)
    out[i] *= out[i];
}

static void forgets_empty_rows(const gt_kernel_call *call) {
  if (shape_count(&call->in[0].shape) > 0)
    row_products(call);
}

static void products_gradient(const gt_gradient_call *call) {
  for (int i = 0; i < 2; i++)
    if (call->needed[i])
      call->in_gradient[i] = gt_mul(gt_unsqueeze(call->out_gradient[0], 1), call->in[1 - i]);
}

static void squares_gradient(const gt_gradient_call *call) {
  gt_tensor sums = gt_sum(gt_mul(call->in[0], call->in[1]), GT_DIMS(1), false);
  gt_tensor slope = gt_mul(call->out_gradient[0], gt_add(sums, sums));
  gt_gradient_call inner = *call;
  inner.out_gradient = &slope;
  products_gradient(&inner);
}

static void gradient_that_depends_on_layout(const gt_gradient_call *call) {
  products_gradient(call);
  if (gt_layout_of(call->in[0]).sbp[0] == GT_S(1))
    call->in_gradient[0] = gt_mul(call->in_gradient[0], gt_scalar(1 + 1e-9));
}

static gt_tensor apply(int id, const gt_tensor *in, gt_tensor *more) {
  gt_tensor out = GT_NONE;
  gt_op_apply(under_test, in, NULL, &out);
  return out;
}

/* One column leaves every rank but the first with empty rows. */
static bool obeys_the_law(gt_op_options *options) {
  static problem p;
  options->factors = "ij,ij->i";
  /* Each op has a right gradient unless that is its slip, so that it fails for one reason alone. */
  if (!options->gradient)
    options->gradient = options->cpu == squared_row_products ? squares_gradient : products_gradient;
  under_test = gt_op_define(options);
  assert_non_null(under_test);
  const char *shapes[] = {"real[mn] real[mn]", "real[m1] real[m1]"};
  tally counts = {.quiet = true};
  for (int i = 0; i < COUNT_OF(shapes); i++) {
    op_case c = {shapes[i], options->name, apply};
    assert_true(problem_make(&p, &c, PLAIN));
    law_check_every_layout(&p, &counts);
  }
  assert_int_equal(counts.trials, 2 * 4 * 4);
  assert_int_equal(counts.refused, 0);
  return counts.failures == 0;
}

#define OP(...) GT_OPTIONS(gt_op_options, __VA_ARGS__)

static void right_declarations_pass(void **state) {
  assert_true(obeys_the_law(OP(.name = "products", .linear = "0|1", .cpu = row_products)));
  assert_true(obeys_the_law(OP(.name = "squares", .whole = "j", .cpu = squared_row_products)));
}

static void a_wrong_linearity_is_caught(void **state) {
  assert_false(obeys_the_law(OP(.name = "product_as_sum", .linear = "01", .cpu = row_products)));
  assert_false(obeys_the_law(
      OP(.name = "square_as_product", .whole = "j", .linear = "0|1", .cpu = squared_row_products)));
}

static void a_factor_that_should_be_whole_is_caught(void **state) {
  assert_false(obeys_the_law(OP(.name = "split_squares", .cpu = squared_row_products)));
}

static void an_unwritten_output_is_caught(void **state) {
  assert_false(obeys_the_law(OP(.name = "forgetful", .cpu = forgets_empty_rows)));
}

static void a_slightly_wrong_gradient_is_caught(void **state) {
  assert_false(obeys_the_law(
      OP(.name = "inexact", .cpu = row_products, .gradient = gradient_that_depends_on_layout)));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(right_declarations_pass),
      cmocka_unit_test(a_wrong_linearity_is_caught),
      cmocka_unit_test(a_factor_that_should_be_whole_is_caught),
      cmocka_unit_test(an_unwritten_output_is_caught),
      cmocka_unit_test(a_slightly_wrong_gradient_is_caught),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
