/* Arrays of more than 2^32 elements. The input is zero but for its last rows, which straddle that
 * mark. A kernel must give for them what it gives for those rows alone. */
#include "runtime/allocator.h"
#include "runtime/error.h"
#include "tests/kernels/harness.h"

#include <stdio.h>

enum { COLUMNS = 4096, TAIL = 4, ROWS = (1 << 20) + TAIL - 1 };
#define COUNT ((int64_t)ROWS * COLUMNS)
#define TAIL_START (COUNT - TAIL * COLUMNS)

/* A kernel's input and output, with either all the rows or only the last. */
typedef struct operands {
  array in, out;
  int64_t rows, first_row;
} operands;

static storage *memory[2];

static array last_rows(const array *a) {
  return array_slice(a, 0, a->shape.dims[0] - TAIL, TAIL, 1);
}

static array reshaped(const array *a, gt_shape shape) {
  return array_dense(a->data, a->dtype, a->device, &shape);
}

static operands make_huge(void) {
  operands huge = {array_dense(memory[0]->data, GT_BF16, test_device, &GT_SHAPE(ROWS, COLUMNS)),
                   array_dense(memory[1]->data, GT_BF16, test_device, &GT_SHAPE(ROWS, COLUMNS)),
                   ROWS};
  device_set_bytes(test_device, huge.in.data, 0, array_bytes(&huge.in));
  device_set_bytes(test_device, huge.out.data, 0xFF, array_bytes(&huge.out));
  array tail = last_rows(&huge.in);
  test_seed(1);
  test_write(&tail, test_read(test_uniform_array(GT_I32, tail.shape, ARRAY_DENSE, -8, 8)));
  return huge;
}

/* `run` gives its result. If that has the rows, only the last are compared. */
static void compare(const char *name, array (*run)(const operands *)) {
  test_case("%s", name);
  operands huge = make_huge();
  array tail = last_rows(&huge.in);
  operands small = {*test_array_of(GT_BF16, tail.shape, ARRAY_DENSE, test_read(&tail)),
                    *test_array(GT_BF16, tail.shape, ARRAY_DENSE), TAIL, ROWS - TAIL};
  array expected = run(&small);
  array actual = run(&huge);
  if (actual.shape.dims[0] == ROWS)
    actual = last_rows(&actual);
  const double *values = test_read(&expected);
  expect_that(largest_finite_size(values, array_count(&expected)) > 0, "the result is trivial");
  /* The two may take different paths, and so round to neighbouring values. */
  expect_within("result", &actual, values, 2 * test_epsilon(actual.dtype), 0);
}

static array map_dense(const operands *o) {
  kernel_map(test_device, &(map_args){MAP_MUL, GT_F32, &o->out, {{&o->in}, {.real = 3}}});
  return o->out;
}

static array map_strided(const operands *o) {
  array last = array_slice(&o->in, 0, o->rows - 1, 1, 1);
  array first = array_slice(&o->in, 1, 0, 1, 1);
  last = array_expand(&last, &o->in.shape);
  first = array_expand(&first, &o->in.shape);
  kernel_map(test_device, &(map_args){MAP_CLAMP, GT_F32, &o->out, {{&o->in}, {&first}, {&last}}});
  return o->out;
}

static array arange(const operands *o) {
  array flat = reshaped(&o->out, GT_SHAPE(o->rows * COLUMNS));
  kernel_arange(test_device, &(arange_args){&flat, -(double)TAIL_START, 1, o->first_row * COLUMNS});
  return o->out;
}

static shard_position position_of(const operands *o) {
  return (shard_position){GT_SHAPE(ROWS, COLUMNS), {o->first_row}};
}

static array uniform(const operands *o) {
  kernel_random(test_device, &(random_args){&o->out, RANDOM_UNIFORM, .position = position_of(o)});
  return o->out;
}

static array dropout(const operands *o) {
  kernel_dropout(test_device, &(dropout_args){&o->out, &o->in, 0.5, .position = position_of(o)});
  return o->out;
}

static array sum_to(const operands *o, gt_shape shape) {
  array *out = test_array(GT_F32, shape, ARRAY_DENSE);
  kernel_reduce(test_device, &(reduce_args){REDUCE_SUM, out, &o->in});
  return *out;
}

static array row_sums(const operands *o) {
  return sum_to(o, GT_SHAPE(o->rows, 1));
}

static array column_sums(const operands *o) {
  return sum_to(o, GT_SHAPE(1, COLUMNS));
}

static array whole_sum(const operands *o) {
  return sum_to(o, GT_SHAPE(1, 1));
}

static array position_of_maximum(const operands *o) {
  array flat = reshaped(&o->in, GT_SHAPE(o->rows * COLUMNS));
  array place = array_slice(&flat, 0, o->rows * COLUMNS - 5, 1, 1);
  array *index = test_array(GT_I64, GT_SHAPE(1), ARRAY_DENSE);
  test_write(&place, &(double){99});
  kernel_reduce(test_device,
                &(reduce_args){REDUCE_MAX, test_array(GT_BF16, index->shape, ARRAY_DENSE), &flat,
                               .index = index, .first_index = o->first_row * COLUMNS});
  return *index;
}

static array lines_of(const array *a) {
  return reshaped(a, GT_SHAPE(a->shape.dims[0], COLUMNS, 1));
}

static array softmax(const operands *o) {
  array in = lines_of(&o->in);
  array out = lines_of(&o->out);
  kernel_softmax(test_device, &(softmax_args){&out, &in});
  return out;
}

static array softmax_backward(const operands *o) {
  array in = lines_of(&o->in);
  array out = lines_of(&o->out);
  kernel_softmax_backward(test_device, &(softmax_backward_args){&out, &in, &in});
  return out;
}

static array cumsum(const operands *o) {
  array in = lines_of(&o->in);
  array out = lines_of(&o->out);
  kernel_cumsum(test_device, &(cumsum_args){&out, &in});
  return out;
}

static array topk(const operands *o) {
  array in = lines_of(&o->in);
  array *indices = test_array(GT_I64, GT_SHAPE(o->rows, 2, 1), ARRAY_DENSE);
  kernel_topk(test_device,
              &(topk_args){test_array(GT_BF16, indices->shape, ARRAY_DENSE), indices, &in});
  return *indices;
}

/* Names the last rows in reverse, for the last rows; the others name themselves. */
static array row_indices(const operands *o) {
  double *values = doubles(o->rows);
  for (int64_t i = 0; i < o->rows; i++)
    values[i] = (double)(i < o->rows - TAIL ? i : 2 * o->rows - TAIL - 1 - i);
  return array_expand(test_array_of(GT_I32, GT_SHAPE(o->rows, 1), ARRAY_DENSE, values),
                      &o->in.shape);
}

static array gather(const operands *o) {
  array index = row_indices(o);
  kernel_gather(test_device, &(gather_args){&o->in, &index, &o->out, .limit = o->rows});
  return o->out;
}

static array scatter_add(const operands *o) {
  array index = row_indices(o);
  array *table = test_uniform_array(GT_F32, GT_SHAPE(TAIL, COLUMNS), ARRAY_DENSE, 1, 1);
  kernel_scatter_add(test_device, &(scatter_add_args){table, &index, &o->in,
                                                      .first = o->rows - TAIL, .limit = o->rows});
  return *table;
}

static class_shard shard_of(const operands *o) {
  return (class_shard){&o->in, test_uniform_array(GT_I32, GT_SHAPE(o->rows), ARRAY_DENSE, 7, 7),
                       .classes = COLUMNS, .ignored_label = -1};
}

static array cross_entropy(const operands *o) {
  array *summary = test_array(GT_F32, GT_SHAPE(o->rows, SUMMARY_FIELDS), ARRAY_DENSE);
  kernel_cross_entropy(test_device, &(cross_entropy_args){shard_of(o), summary, &o->out});
  return o->out;
}

static array cross_entropy_backward(const operands *o) {
  array *merged = test_uniform_array(GT_F32, GT_SHAPE(o->rows, 2), ARRAY_DENSE, 3, 3);
  array *g = test_uniform_array(GT_F32, GT_SHAPE(o->rows), ARRAY_DENSE, 2, 2);
  kernel_cross_entropy_backward(test_device,
                                &(cross_entropy_backward_args){shard_of(o), merged, g, &o->out});
  return o->out;
}

static array squared_norm(const operands *o) {
  array *out = test_array(GT_F64, GT_SHAPE(1), ARRAY_DENSE);
  kernel_squared_norm(test_device, &(squared_norm_args){out->data, &o->in, 1});
  return *out;
}

static void the_last_elements_are_right(void **state) {
#define COMPARE(run) compare(#run, run)
  COMPARE(map_dense);
  COMPARE(map_strided);
  COMPARE(arange);
  COMPARE(uniform);
  COMPARE(dropout);
  COMPARE(row_sums);
  COMPARE(column_sums);
  COMPARE(whole_sum);
  COMPARE(position_of_maximum);
  COMPARE(softmax);
  COMPARE(softmax_backward);
  COMPARE(gather);
  COMPARE(scatter_add);
  COMPARE(cross_entropy);
  COMPARE(cross_entropy_backward);
  COMPARE(squared_norm);
  COMPARE(cumsum);
  COMPARE(topk);
  test_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_last_elements_are_right)};
  if (!kernel_tests_begin(argc, argv))
    return EXIT_SKIPPED;
  for (int i = 0; i < COUNT_OF(memory); i++)
    memory[i] = storage_create(test_device, (size_t)COUNT * gt_dtype_size(GT_BF16));
  bool fits = memory[0] && memory[1];
  if (!fits)
    printf("skipped: %s\n", gt_error());
  int failures = fits ? cmocka_run_group_tests(tests, NULL, NULL) : 0;
  for (int i = 0; i < COUNT_OF(memory); i++)
    storage_release(memory[i]);
  int status = kernel_tests_end(failures);
  return fits ? status : EXIT_SKIPPED;
}
