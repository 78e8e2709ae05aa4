/* User-defined ops. The kernels work on the host, so that one of them serves both devices. */
#include "runtime/array.h"
#include "runtime/device.h"
#include "tests/engine/job.h"

static void load(const gt_shard *shard, double *values) {
  double raw[MOST_TEST_ELEMENTS];
  array a = array_dense(shard->data, shard->dtype, shard->device, &shard->shape);
  device_copy(raw, GT_CPU, a.data, a.device, array_bytes(&a));
  for (int64_t i = 0; i < array_count(&a); i++)
    values[i] = element_load(raw, a.dtype, i);
}

static void store(const gt_shard *shard, const double *values) {
  double raw[MOST_TEST_ELEMENTS];
  array a = array_dense(shard->data, shard->dtype, shard->device, &shard->shape);
  for (int64_t i = 0; i < array_count(&a); i++)
    element_store(raw, a.dtype, i, values[i]);
  device_copy(a.data, a.device, raw, GT_CPU, array_bytes(&a));
}

/* out[r] = gain * (the sum of x[r, c] w[c]) + b[r] */
static void affine_kernel(const gt_kernel_call *call) {
  double x[MOST_TEST_ELEMENTS] = {0};
  double w[MOST_TEST_ELEMENTS] = {0};
  double out[MOST_TEST_ELEMENTS] = {0};
  int64_t columns = call->in[1].shape.dims[0];
  load(&call->in[0], x);
  load(&call->in[1], w);
  load(&call->in[2], out);
  for (int64_t i = 0; i < shape_count(&call->in[0].shape); i++)
    out[i / columns] += *(const double *)call->attributes * x[i] * w[i % columns];
  store(&call->out[0], out);
}

static void affine_gradient(const gt_gradient_call *call) {
  gt_tensor gain = gt_scalar(*(const double *)call->attributes);
  gt_tensor scaled = gt_unsqueeze(gt_mul(call->out_gradient[0], gain), 1);
  if (call->needed[0])
    call->in_gradient[0] = gt_mul(scaled, call->in[1]);
  if (call->needed[1])
    call->in_gradient[1] = gt_sum(gt_mul(scaled, call->in[0]), GT_DIMS(0), false);
  call->in_gradient[2] = call->out_gradient[0];
}

static const gt_op *affine(void) {
  static const gt_op *defined;
  if (!defined)
    defined = gt_op_define(GT_OPTIONS(gt_op_options, .name = "affine", .factors = "rc,c,r->r",
                                      .linear = "02|12", .autocast = GT_AUTOCAST_LOW,
                                      .attribute_bytes = sizeof(double), .cpu = affine_kernel,
                                      .cuda = affine_kernel, .gradient = affine_gradient));
  return defined;
}

static void an_op_gets_every_layout_and_its_gradients(void **state) {
  gt_placement all = gt_placement_all(test_device);
  for (int choice = 0; choice < 4 * 3 * 3; choice++) {
    job_case("layouts %d", choice);
    gt_tensor in[] = {gt_parameter(tensor_of((double[]){1, 2, 3, 4, 5, 6}, GT_SHAPE(3, 2), GT_F32,
                                             layout_number(all, 2, choice / 9))),
                      gt_parameter(VECTOR(layout_number(all, 1, choice / 3 % 3), 1, 10)),
                      gt_parameter(VECTOR(layout_number(all, 1, choice % 3), 100, 200, 300))};
    gt_tensor out;
    double gain = 2;
    CHECK(gt_op_apply(affine(), in, &gain, &out));
    gain = 0; /* the tape has its own copy */
    CHECK_VALUES(out, 142, 286, 430);
    CHECK(gt_backward_with(
        out, GT_OPTIONS(gt_backward_options, .gradient = VECTOR(ALL(GT_B), 1, 2, gain))));
    CHECK_VALUES(gt_grad(in[0]), 2, 20, 4, 40, 0, 0);
    CHECK_VALUES(gt_grad(in[1]), 14, 20);
    CHECK_VALUES(gt_grad(in[2]), 1, 2, 0);
  }
}

static void inputs_are_promoted_and_follow_autocast(void **state) {
  gt_tensor in[] = {gt_ones(GT_SHAPE(1, 1), GT_F16, HERE), VECTOR(HERE, 2), VECTOR(HERE, 3)};
  gt_tensor out;
  CHECK(gt_op_apply(affine(), in, &(double){1}, &out) && gt_dtype_of(out) == GT_F32);
  gt_autocast_begin(test_device, GT_BF16);
  CHECK(gt_op_apply(affine(), in, &(double){1}, &out) && gt_dtype_of(out) == GT_BF16);
  gt_autocast_end();
  CHECK_VALUES(out, 5);
  CHECK_EQUAL(gt_autocast_policy_of("affine"), GT_AUTOCAST_LOW);
}

/* Gives each row's position in the whole tensor, and its length. */
static void survey_kernel(const gt_kernel_call *call) {
  double positions[MOST_TEST_ELEMENTS];
  double lengths[MOST_TEST_ELEMENTS];
  CHECK_EQUAL(call->in[0].whole.dims[0], 4);
  for (int64_t r = 0; r < call->in[0].shape.dims[0]; r++) {
    positions[r] = (double)(call->in[0].offset[0] + r);
    lengths[r] = (double)call->in[0].shape.dims[1];
  }
  store(&call->out[0], positions);
  store(&call->out[1], lengths);
}

static void a_kernel_knows_its_place_and_gets_whole_factors(void **state) {
  const gt_op *survey =
      gt_op_define(GT_OPTIONS(gt_op_options, .name = "survey", .factors = "rc->r,r", .whole = "c",
                              .dtype = GT_I64, .cpu = survey_kernel, .cuda = survey_kernel));
  for (int dim = 0; dim < 2; dim++) {
    gt_tensor x = gt_parameter(gt_ones(GT_SHAPE(4, 5), GT_F32, ALL(GT_S(dim))));
    gt_tensor out[2];
    CHECK(gt_op_apply(survey, &x, NULL, out) && gt_dtype_of(out[1]) == GT_I64);
    CHECK_VALUES(out[0], 0, 1, 2, 3);
    CHECK_VALUES(out[1], 5, 5, 5, 5);
  }
}

static void copy_kernel(const gt_kernel_call *call) {
  double values[MOST_TEST_ELEMENTS] = {0};
  load(&call->in[0], values);
  store(&call->out[0], values);
}

static void misshapen_gradient(const gt_gradient_call *call) {
  call->in_gradient[0] = gt_unsqueeze(call->out_gradient[0], 0);
}

#define DEFINE(...) gt_op_define(GT_OPTIONS(gt_op_options, .cpu = copy_kernel, __VA_ARGS__))

static void bad_definitions_are_refused(void **state) {
  CHECK_REFUSED(gt_op_define(NULL), "needs a name and factors");
  CHECK_REFUSED(DEFINE(.name = "add", .factors = "i->i"), "already named \"add\"");
  CHECK_REFUSED(DEFINE(.name = "bad", .factors = "i"), "bad \"i\": the factors must look like");
  CHECK_REFUSED(DEFINE(.name = "bad", .factors = "i->j"), "a factor that no input has");
  CHECK_REFUSED(DEFINE(.name = "bad", .factors = "ii->i"), "a letter stands twice");
  CHECK_REFUSED(DEFINE(.name = "bad", .factors = "i->i,i,i,i,i"), "4 outputs");
  CHECK_REFUSED(DEFINE(.name = "bad", .factors = "i->i", .whole = "j"), "`whole`");
  CHECK_REFUSED(DEFINE(.name = "bad", .factors = "i->i", .linear = "1"), "`linear`");
  CHECK_REFUSED(DEFINE(.name = "bad", .factors = "i->i", .attribute_bytes = 257), "at most 256");
  CHECK_REFUSED(gt_op_define(GT_OPTIONS(gt_op_options, .name = "bad", .factors = "i->i")),
                "a cpu or a cuda kernel");
}

static void bad_calls_are_refused(void **state) {
  gt_tensor in[] = {gt_ones(GT_SHAPE(1, 2), GT_F32, HERE), VECTOR(HERE, 2), VECTOR(HERE, 3)};
  gt_tensor out;
  CHECK_REFUSED(gt_op_apply(affine(), in, &(double){1}, &out),
                "affine: sizes 2 and 1 must be equal: input 1 is \\[1, 2]*input 3 is");
  CHECK(gt_is_null(out));
  CHECK_REFUSED(gt_op_apply(affine(), in, NULL, &out), "8 bytes of attributes");
  CHECK_REFUSED(gt_op_apply(NULL, in, NULL, &out), "NULL");
  gt_tensor x = gt_parameter(VECTOR(GT_LOCAL(GT_CPU), 1));
  const gt_op *on_gpu = gt_op_define(
      GT_OPTIONS(gt_op_options, .name = "on_gpu", .factors = "...->...", .cuda = copy_kernel));
  CHECK_REFUSED(gt_op_apply(on_gpu, &x, NULL, &out), "on_gpu: it has no cpu kernel");
  const gt_op *wrong = DEFINE(.name = "wrong", .factors = "i->i", .gradient = misshapen_gradient);
  CHECK(gt_op_apply(wrong, &x, NULL, &out));
  CHECK_REFUSED(gt_backward(out), "wrong: the gradient of input 1 must be * shape \\[1], not");
}

static void backward_through_an_op_with_no_gradient_is_refused(void **state) {
  const gt_op *opaque = DEFINE(.name = "opaque", .factors = "i->i", .cuda = copy_kernel);
  gt_tensor x = gt_parameter(VECTOR(ALL(GT_S(0)), 2, 3));
  gt_tensor constant = gt_detach(x);
  gt_tensor out;
  CHECK(gt_op_apply(opaque, &constant, NULL, &out));
  CHECK(gt_backward(gt_sum(gt_mul(out, x), GT_ALL_DIMS, false)));
  CHECK_VALUES(gt_grad(x), 2, 3);
  CHECK(gt_op_apply(opaque, &x, NULL, &out));
  CHECK_REFUSED(gt_backward(gt_sum(gt_mul(out, x), GT_ALL_DIMS, false)),
                "the op opaque has no gradient*gt_detach");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(an_op_gets_every_layout_and_its_gradients),
      JOB_TEST(inputs_are_promoted_and_follow_autocast),
      JOB_TEST(a_kernel_knows_its_place_and_gets_whole_factors),
      JOB_TEST(bad_definitions_are_refused),
      JOB_TEST(bad_calls_are_refused),
      JOB_TEST(backward_through_an_op_with_no_gradient_is_refused),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
