#include "tests/support/arrays.h"

#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

enum { POISON = 0xFF, ROW_GAP = 3, COMPUTE_EPSILONS = 8 };

/* Host memory that belongs to the current case. If it has storage, it holds that one's array. */
typedef struct owned {
  struct owned *next;
  storage *memory;
  alignas(max_align_t) char data[];
} owned;

static owned *newest;
static char case_name[256];
static int failures;

static owned *own(size_t bytes) {
  owned *entry = checked_calloc(1, sizeof *entry + bytes);
  entry->next = newest;
  newest = entry;
  return entry;
}

void *test_scratch(int64_t count, size_t size) {
  return own((size_t)count * size)->data;
}

/* The elements from the first to the last, gaps included. */
static int64_t span_of(const array *a) {
  int64_t span = 1;
  for (int64_t d = 0; d < a->shape.ndim; d++)
    span += (a->shape.dims[d] - 1) * a->stride[d];
  return array_count(a) ? span : 0;
}

static size_t byte_offset(const array *a, int64_t index) {
  int64_t offset = 0;
  for (int64_t d = a->shape.ndim - 1; d >= 0; d--) {
    offset += index % a->shape.dims[d] * a->stride[d];
    index /= a->shape.dims[d];
  }
  return (size_t)offset * gt_dtype_size(a->dtype);
}

static char *fetch(const void *data, gt_device device, size_t bytes) {
  char *copy = test_scratch(1, bytes);
  device_copy(copy, GT_CPU, data, device, bytes);
  return copy;
}

static void check_gaps(const array *a, const storage *memory) {
  size_t size = gt_dtype_size(a->dtype);
  if (array_bytes(a) >= memory->bytes)
    return;
  char *copy = fetch(memory->data, a->device, memory->bytes);
  char *first = copy + ((char *)a->data - (char *)memory->data);
  if (array_is_dense(a))
    memset(first, POISON, array_bytes(a));
  else
    for (int64_t i = 0, count = array_count(a); i < count; i++)
      memset(first + byte_offset(a, i), POISON, size);
  for (size_t i = 0; i < memory->bytes; i++)
    if ((unsigned char)copy[i] != POISON) {
      expect_that(false, "element %zu of the storage, outside the array, was written", i / size);
      return;
    }
}

static void end_case(void) {
  for (const owned *entry = newest; entry; entry = entry->next)
    if (entry->memory)
      check_gaps((const array *)entry->data, entry->memory);
  device_synchronize(test_device);
  expect_that(!gt_error(), "unexpected error: %s", gt_error() ? gt_error() : "");
  gt_clear_error();
  while (newest) {
    owned *entry = newest;
    newest = entry->next;
    storage_release(entry->memory);
    free(entry);
  }
}

void test_case(const char *format, ...) {
  end_case();
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(case_name, sizeof case_name, format, arguments);
  va_end(arguments);
}

void test_end(void) {
  end_case();
  int count = failures;
  failures = 0;
  case_name[0] = 0;
  if (count)
    fail_msg("%d checks failed", count);
}

static void set_strides(array *a, array_layout layout) {
  int64_t last = a->shape.ndim - 1;
  int64_t stride = layout == ARRAY_STRIDED ? 2 : 1;
  for (int64_t step = 0; step <= last; step++) {
    int64_t d = layout == ARRAY_TRANSPOSED ? step : last - step;
    if ((layout == ARRAY_REPEAT_FIRST && d == 0) || (layout == ARRAY_REPEAT_LAST && d == last))
      continue;
    a->stride[d] = stride;
    stride *= max64(a->shape.dims[d], 1) + (layout == ARRAY_PADDED && d == last ? ROW_GAP : 0);
  }
}

array *test_array(gt_dtype dtype, gt_shape shape, array_layout layout) {
  owned *entry = own(sizeof(array));
  array *a = (array *)entry->data;
  *a = (array){.dtype = dtype, .device = test_device, .shape = shape};
  set_strides(a, layout);
  if (array_count(a) == 0)
    return a;
  size_t lead = layout == ARRAY_MISALIGNED ? gt_dtype_size(dtype) : 0;
  entry->memory = storage_create(test_device, lead + (size_t)span_of(a) * gt_dtype_size(dtype));
  if (!entry->memory)
    fatal("%s: %s", case_name, gt_error());
  device_set_bytes(test_device, entry->memory->data, POISON, entry->memory->bytes);
  a->data = (char *)entry->memory->data + lead;
  return a;
}

array *test_array_of(gt_dtype dtype, gt_shape shape, array_layout layout, const double *values) {
  array *a = test_array(dtype, shape, layout);
  test_write(a, values);
  return a;
}

array *test_uniform_array(gt_dtype dtype, gt_shape shape, array_layout layout, double low,
                          double high) {
  int64_t count = shape_count(&shape);
  double *values = test_scratch(count, sizeof *values);
  if (dtype == GT_BOOL || dtype == GT_U8) {
    high = fmin(high, dtype == GT_BOOL ? 1 : UINT8_MAX);
    low = fmin(fmax(low, 0), high);
  }
  for (int64_t i = 0; i < count; i++)
    values[i] = dtype_is_float(dtype) ? test_uniform(low, high)
                                      : (double)test_between((int64_t)low, (int64_t)high);
  return test_array_of(dtype, shape, layout, values);
}

void *test_read_raw(const array *a) {
  size_t size = gt_dtype_size(a->dtype);
  char *span = fetch(a->data, a->device, (size_t)span_of(a) * size);
  if (array_is_dense(a))
    return span;
  char *elements = test_scratch(array_count(a), size);
  for (int64_t i = 0, count = array_count(a); i < count; i++)
    memcpy(elements + (size_t)i * size, span + byte_offset(a, i), size);
  return elements;
}

double *test_read(const array *a) {
  const void *elements = test_read_raw(a);
  double *values = test_scratch(array_count(a), sizeof *values);
  for (int64_t i = 0, count = array_count(a); i < count; i++)
    values[i] = element_load(elements, a->dtype, i);
  return values;
}

void test_write_raw(const array *a, const void *elements) {
  size_t size = gt_dtype_size(a->dtype);
  size_t bytes = (size_t)span_of(a) * size;
  if (!array_is_dense(a)) {
    char *span = fetch(a->data, a->device, bytes);
    for (int64_t i = 0, count = array_count(a); i < count; i++)
      memcpy(span + byte_offset(a, i), (const char *)elements + (size_t)i * size, size);
    elements = span;
  }
  device_copy(a->data, a->device, elements, GT_CPU, bytes);
}

void test_write(const array *a, const double *values) {
  void *elements = test_scratch(array_count(a), gt_dtype_size(a->dtype));
  for (int64_t i = 0, count = array_count(a); i < count; i++)
    element_store(elements, a->dtype, i, values[i]);
  test_write_raw(a, elements);
}

double test_epsilon(gt_dtype dtype) {
  static const double EPSILONS[DTYPE_COUNT] = {
      [GT_F16] = 0x1p-10, [GT_BF16] = 0x1p-7, [GT_F32] = 0x1p-23, [GT_F64] = 0x1p-52};
  return EPSILONS[dtype];
}

double test_round(gt_dtype dtype, double value) {
  union {
    uint8_t u8;
    uint16_t half;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
  } element = {.i64 = 0};
  element_store(&element, dtype, 0, value);
  return element_load(&element, dtype, 0);
}

bool expect_that(bool holds, const char *format, ...) {
  if (holds)
    return true;
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "FAILED %s: %s\n", case_name, text);
  failures++;
  return false;
}

bool expect_within(const char *what, const array *actual, const double *expected, double relative,
                   double absolute) {
  const double *values = test_read(actual);
  int64_t count = array_count(actual);
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < count; i++) {
    bool right = isfinite(expected[i]) &&
                 fabs(values[i] - expected[i]) <= relative * fabs(expected[i]) + absolute;
    right = right || (isnan(values[i]) && isnan(expected[i])) ||
            (isinf(values[i]) && values[i] == test_round(actual->dtype, expected[i]));
    if (!right && wrong++ == 0)
      first = i;
  }
  return wrong == 0 ||
         expect_that(false,
                     "%s[%" PRId64 "] is %.10g, not %.10g (%" PRId64 " of %" PRId64 " differ)",
                     what, first, values[first], expected[first], wrong, count);
}

bool expect_close(const char *what, const array *actual, const double *expected, double scale) {
  return expect_close_by(what, actual, expected, scale, COMPUTE_EPSILONS);
}

bool expect_close_by(const char *what, const array *actual, const double *expected, double scale,
                     double epsilons) {
  gt_dtype dtype = actual->dtype;
  double noise = epsilons * test_epsilon(dtype_compute(dtype));
  /* f16's subnormal values are coarse, and a GPU may flush f32's to zero. */
  double smallest = dtype == GT_F16 ? 0x1p-25 : dtype == GT_F64 ? 0x1p-1022 : 0x1p-126;
  return expect_within(what, actual, expected, test_epsilon(dtype) / 2 + noise,
                       noise * scale + smallest);
}

bool expect_equal(const char *what, const array *actual, const double *expected) {
  double *rounded = test_scratch(array_count(actual), sizeof *rounded);
  for (int64_t i = 0, count = array_count(actual); i < count; i++)
    rounded[i] = test_round(actual->dtype, expected[i]);
  return expect_within(what, actual, rounded, 0, 0);
}

bool expect_same_bits(const char *what, const array *actual, const array *expected) {
  size_t size = gt_dtype_size(actual->dtype);
  const char *left = test_read_raw(actual);
  const char *right = test_read_raw(expected);
  if (!memcmp(left, right, array_bytes(actual)))
    return true;
  int64_t i = 0;
  while (!memcmp(left + (size_t)i * size, right + (size_t)i * size, size))
    i++;
  return expect_that(false, "%s[%" PRId64 "] is %.17g, without the bits of %.17g", what, i,
                     element_load(left, actual->dtype, i), element_load(right, actual->dtype, i));
}

bool expect_error(const char *text) {
  device_synchronize(test_device);
  const char *error = gt_error() ? gt_error() : "no error";
  bool holds = expect_that(strstr(error, text), "expected \"%s\", but got: %s", text, error);
  gt_clear_error();
  return holds;
}
