#include "tests/fusion/program.h"

#include "fusion/fusion.h"
#include "kernels/fused.h"

#include <math.h>

enum { SLOTS = 5, LEAVES = 3, STEPS = 14 };

/* Every slot has the same shape, and is not a view. */
typedef struct program {
  bool smooth;
  gt_shape shape;
  gt_tensor slots[SLOTS], leaves[LEAVES], scale, weight;
  readings read;
} program;

void fuse_everything(void) {
  fusion.on = true;
  fusion.least_elements = fusion.least_logits = 0;
  fused_kernels.wait = true;
}

void append_values(readings *list, gt_tensor t) {
  const gt_shape shape = gt_shape_of(t);
  const size_t count = (size_t)shape_count(&shape);
  double *values = calloc(count + 1, sizeof *values);
  CHECK(gt_to_host(t, GT_F64, values, count * sizeof *values));
  for (size_t i = 0; i < count; i++)
    LIST_PUSH(*list, values[i]);
  free(values);
}

void check_readings(readings actual, readings expected, double tolerance) {
  double largest = 0;
  for (int i = 0; i < expected.count; i++)
    largest = fmax(largest, fabs(expected.items[i]));
  for (int i = 0; i < expected.count && CHECK_EQUAL(actual.count, expected.count); i++) {
    const double a = actual.items[i];
    const double e = expected.items[i];
    const bool same = (a == e && !signbit(a) == !signbit(e)) || (isnan(a) && isnan(e));
    if (!check_at(__FILE__, __LINE__, same || fabs(a - e) < tolerance * largest,
                  "value %d of %d is %.17g, not %.17g", i, expected.count, a, e))
      break;
  }
  free(actual.items);
  free(expected.items);
}

#define ANY_OF(list) (list)[test_between(0, COUNT_OF(list) - 1)]

static gt_tensor any_slot(const program *p) {
  return ANY_OF(p->slots);
}

static gt_tensor apply_unary(const program *p, gt_tensor x) {
  static gt_tensor (*const SMOOTH[])(gt_tensor) = {gt_neg,  gt_tanh,      gt_sigmoid, gt_silu,
                                                   gt_gelu, gt_gelu_tanh, gt_sin,     gt_cos};
  static gt_tensor (*const ROUGH[])(gt_tensor) = {gt_relu, gt_abs,   gt_sign,
                                                  gt_exp,  gt_log1p, gt_rsqrt};
  return p->smooth || test_between(0, 2) ? ANY_OF(SMOOTH)(x) : ANY_OF(ROUGH)(x);
}

static gt_tensor apply_binary(const program *p, gt_tensor a, gt_tensor b) {
  static gt_tensor (*const SMOOTH[])(gt_tensor, gt_tensor) = {gt_add, gt_sub, gt_mul};
  static gt_tensor (*const ROUGH[])(gt_tensor, gt_tensor) = {gt_div, gt_maximum, gt_pow};
  return p->smooth || test_between(0, 3) ? ANY_OF(SMOOTH)(a, b) : ANY_OF(ROUGH)(a, b);
}

static gt_tensor with_constant(const program *p, gt_tensor x) {
  static const double CONSTANTS[] = {0.1, -0.7, 1, 2};
  return apply_binary(p, x, gt_scalar(ANY_OF(CONSTANTS)));
}

static gt_tensor with_other(const program *p, gt_tensor x) {
  return apply_binary(p, x, any_slot(p));
}

static gt_tensor with_broadcast(const program *p, gt_tensor x) {
  gt_tensor other = any_slot(p);
  return apply_binary(p, x, gt_slice(other, test_between(0, 2), 1, 2, 1));
}

static gt_tensor selected(const program *p, gt_tensor x) {
  gt_tensor condition = gt_gt(p->leaves[0], gt_scalar(0.2));
  return gt_where(condition, x, any_slot(p));
}

static gt_tensor through_cast(const program *p, gt_tensor x) {
  static const gt_dtype DTYPES[] = {GT_BF16, GT_BF16, GT_F16, GT_F32, GT_F64,
                                    GT_I32,  GT_I64,  GT_U8,  GT_BOOL};
  const gt_dtype dtype = p->smooth ? GT_F64 : ANY_OF(DTYPES);
  gt_tensor cast = gt_cast(x, dtype);
  return dtype_is_float(dtype) ? cast : gt_cast(gt_mul(cast, cast), GT_F32);
}

static gt_tensor rotated(const program *p, gt_tensor x) {
  const int64_t dim = test_between(0, 2);
  const int64_t size = p->shape.dims[dim];
  const int64_t cut = test_between(0, 1) ? size / 2 : test_between(0, size);
  gt_tensor parts[] = {gt_neg(gt_slice(x, dim, cut, size, 1)), gt_slice(x, dim, 0, cut, 1)};
  return with_other(p, gt_concat(parts, 2, dim));
}

static gt_tensor shifted(const program *p, gt_tensor x) {
  const int64_t dim = test_between(0, 2);
  gt_tensor part = gt_slice(x, dim, 1, p->shape.dims[dim], test_between(1, 2));
  const int64_t missing = p->shape.dims[dim] - gt_size(part, dim);
  const int64_t before = test_between(0, missing);
  return gt_pad(apply_unary(p, part), dim, before, missing - before, 0.5);
}

static gt_tensor transposed(const program *p, gt_tensor x) {
  const int64_t dim = test_between(0, 1);
  return with_other(p, gt_transpose(apply_unary(p, gt_transpose(x, dim, dim + 1)), dim, dim + 1));
}

static gt_tensor reshaped(const program *p, gt_tensor x) {
  const gt_shape other =
      test_between(0, 1) ? GT_SHAPE(-1, p->shape.dims[2]) : GT_SHAPE(p->shape.dims[1], -1);
  return with_other(p, gt_reshape(apply_unary(p, gt_reshape(x, other)), p->shape));
}

static gt_tensor centred(const program *p, gt_tensor x) {
  const gt_dims choices[] = {GT_DIMS(2), GT_DIMS(2), GT_DIMS(1, 2), GT_DIMS(0, 1), GT_DIMS(1)};
  return gt_sub(x, gt_mean(apply_unary(p, x), ANY_OF(choices), true));
}

static gt_tensor normalised_by_hand(const program *p, gt_tensor x) {
  gt_tensor squares = gt_mean(gt_pow(x, gt_scalar(2)), GT_DIMS(2), true);
  return gt_mul(gt_mul(x, gt_rsqrt(gt_add(squares, gt_scalar(1)))), p->scale);
}

static gt_tensor normalised(const program *p, gt_tensor x) {
  gt_tensor sum = gt_add(x, any_slot(p));
  const gt_norm_options *options = GT_OPTIONS(gt_norm_options, .epsilon = 0.5);
  gt_tensor scale = gt_cast(p->scale, gt_dtype_of(sum));
  gt_tensor normed = test_between(0, 1) ? gt_layer_norm(sum, scale, gt_neg(scale), options)
                                        : gt_rms_norm(sum, scale, options);
  return gt_add(sum, test_between(0, 1) ? normed : gt_mul(gt_silu(normed), normed));
}

static gt_tensor projected(const program *p, gt_tensor x) {
  gt_tensor weight = gt_cast(p->weight, gt_dtype_of(x));
  return apply_unary(p, gt_linear(apply_unary(p, x), weight, GT_NONE));
}

static void compute_slot(program *p) {
  static gt_tensor (*const FORMS[])(const program *, gt_tensor) = {
      apply_unary,        with_constant, with_other, with_other, with_broadcast, selected,
      through_cast,       rotated,       shifted,    transposed, reshaped,       centred,
      normalised_by_hand, normalised,    projected};
  gt_scope scope = gt_scope_begin();
  gt_tensor x = any_slot(p);
  gt_tensor result = gt_scope_return(scope, ANY_OF(FORMS)(p, x));
  gt_tensor *slot = &ANY_OF(p->slots);
  if ((test_between(0, 3) + gt_rank()) % 4) /* so the ranks drop different handles */
    gt_release(*slot);
  *slot = result;
}

static void write_into(const program *p, gt_tensor t) {
  const bool recording = gt_set_grad_enabled(false);
  gt_tensor row = gt_tanh(gt_slice(any_slot(p), 0, 0, 1, 1));
  CHECK(gt_write(t, (int64_t[]){1, 0, 0}, gt_cast(row, gt_dtype_of(t))));
  gt_set_grad_enabled(recording);
}

static void take_step(program *p, bool differentiates) {
  const int64_t choice = test_between(0, 11);
  gt_tensor t = any_slot(p);
  if (choice == 0)
    append_values(&p->read, t);
  else if (choice == 1 && !differentiates)
    write_into(p, t);
  else if (choice == 2 && gt_rank() == gt_world_size() - 1)
    gt_release(gt_to_local(t));
  else if (choice > 2)
    compute_slot(p);
}

readings run_program(uint64_t seed, bool smooth) {
  static const int64_t WIDTHS[] = {2, 7, 8, 16, 24, 40, 600};
  test_seed(seed);
  gt_manual_seed(seed);
  gt_scope scope = gt_scope_begin();
  const int64_t width = ANY_OF(WIDTHS);
  program p = {smooth, GT_SHAPE(width > 100 ? 33 : test_between(64, 70),
                                width > 100 ? 2 : test_between(2, 4), width)};
  const bool differentiates = test_between(0, 2);
  const gt_dtype dtype = !smooth && test_between(0, 2) == 0 ? GT_BF16 : GT_F32;
  const gt_layout layouts[] = {ALL(GT_S(0)), ALL(GT_S(0)), ALL(GT_B), ALL(GT_S(2)), HERE};
  const gt_layout layout =
      layouts[test_between(0, COUNT_OF(layouts) - (gt_world_size() > 1 ? 2 : 1))];
  const gt_layout copies = GT_ON(layout.placement, GT_B);
  p.scale = gt_rand(GT_SHAPE(width), dtype, copies);
  p.weight =
      gt_div(gt_randn(GT_SHAPE(width, width), dtype, copies), gt_scalar(sqrt((double)width)));
  for (int i = 0; i < LEAVES; i++)
    p.leaves[i] = gt_randn(p.shape, dtype, layout);
  gt_tensor trained[] = {p.leaves[0], p.leaves[1], p.scale, p.weight};
  for (int i = 0; differentiates && i < COUNT_OF(trained); i++)
    gt_set_requires_grad(trained[i], true);
  for (int i = 0; i < SLOTS; i++)
    p.slots[i] = gt_mul(p.leaves[i % LEAVES], gt_scalar(0.5));

  for (int step = 0; step < STEPS; step++)
    take_step(&p, differentiates);
  gt_tensor last = gt_mul(any_slot(&p), p.leaves[1]);
  last = gt_add(last, any_slot(&p));
  if (differentiates)
    CHECK(gt_backward(gt_sum(last, GT_ALL_DIMS, false)));
  write_into(&p, p.leaves[0]);
  for (int i = 0; i < SLOTS; i++)
    append_values(&p.read, p.slots[i]);
  for (int i = 0; differentiates && i < COUNT_OF(trained); i++)
    if (!gt_is_null(gt_grad(trained[i])))
      append_values(&p.read, gt_grad(trained[i]));
  gt_scope_end(scope);
  return p.read;
}
