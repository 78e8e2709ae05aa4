#include "tests/kernels/harness.h"

void vary_threads(void) {
  settings.cpu_threads = settings.cpu_threads == 1 ? SEVERAL_THREADS : 1;
}

bool coin(void) {
  return test_between(0, 1);
}

gt_dtype any_dtype(void) {
  return (gt_dtype)test_between(GT_BOOL, GT_I16);
}

gt_dtype any_float(void) {
  return (gt_dtype)test_between(GT_F16, GT_F64);
}

array_layout any_layout(void) {
  return (array_layout)test_between(ARRAY_DENSE, ARRAY_REPEAT_LAST);
}

array_layout any_writable_layout(void) {
  return (array_layout)test_between(ARRAY_DENSE, ARRAY_TRANSPOSED);
}

array_layout any_dense_layout(void) {
  return test_between(0, 2) ? ARRAY_DENSE : ARRAY_MISALIGNED;
}

gt_shape any_shape(int64_t most) {
  static const int64_t SIZES[] = {1, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 33, 64, 130, 256, 515};
  gt_shape shape = {.ndim = test_between(0, 15) ? test_between(1, 5) : 0};
  do {
    for (int64_t d = 0; d < shape.ndim; d++)
      shape.dims[d] = PICK(SIZES);
  } while (shape_count(&shape) > most);
  if (shape.ndim && !test_between(0, 15))
    shape.dims[test_between(0, shape.ndim - 1)] = 0;
  return shape;
}

int64_t broadcast_index(const gt_shape *from, int64_t index, const gt_shape *to) {
  int64_t result = 0;
  int64_t stride = 1;
  for (int64_t d = from->ndim - 1; d >= 0; d--) {
    result += to->dims[d] == 1 ? 0 : index % from->dims[d] * stride;
    index /= from->dims[d];
    stride *= to->dims[d];
  }
  return result;
}

double *doubles(int64_t count) {
  return test_scratch(count, sizeof(double));
}

double largest_finite_size(const double *values, int64_t count) {
  double largest = 0;
  for (int64_t i = 0; i < count; i++)
    if (isfinite(values[i]))
      largest = fmax(largest, fabs(values[i]));
  return largest;
}

void sprinkle(const array *a, double value, int count) {
  double *values = test_read(a);
  for (int i = 0; i < count && array_count(a) > 0; i++)
    values[test_between(0, array_count(a) - 1)] = value;
  test_write(a, values);
}
