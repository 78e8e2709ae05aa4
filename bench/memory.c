/* Ops whose cost is their memory traffic, against a copy of the same tensors. Traffic is each input
 * read once and the output written once. */
#include "bench/bench.h"

#include <string.h>

/* What an element of the result depends on, which decides the part that is checked. */
typedef enum reach { ROW, COLUMN, ALL } reach;

typedef struct memory_op {
  const char *name;
  const char *operands; /* a letter for each; see `operand` */
  reach reach;
  tensors (*run)(tensors inputs, const void *context);
} memory_op;

static const double DROPPED = 0.1;

/* The first is what the others are measured against. */
#define MEMORY_OPS(X)                                                                              \
  X(copy, "n", ROW, gt_contiguous(a))                                                              \
  X(add, "nn", ROW, gt_add(a, b))                                                                  \
  X(mul, "nn", ROW, gt_mul(a, b))                                                                  \
  X(div, "np", ROW, gt_div(a, b))                                                                  \
  X(pow, "pn", ROW, gt_pow(a, b))                                                                  \
  X(maximum, "nn", ROW, gt_maximum(a, b))                                                          \
  X(scale, "n", ROW, gt_mul(a, gt_scalar(3)))                                                      \
  X(div_scalar, "n", ROW, gt_div(a, gt_scalar(3)))                                                 \
  X(square, "n", ROW, gt_pow(a, gt_scalar(2)))                                                     \
  X(pow_scalar, "p", ROW, gt_pow(a, gt_scalar(1.7)))                                               \
  X(abs, "n", ROW, gt_abs(a))                                                                      \
  X(exp, "n", ROW, gt_exp(a))                                                                      \
  X(log, "p", ROW, gt_log(a))                                                                      \
  X(sqrt, "p", ROW, gt_sqrt(a))                                                                    \
  X(rsqrt, "p", ROW, gt_rsqrt(a))                                                                  \
  X(sin, "n", ROW, gt_sin(a))                                                                      \
  X(cos, "n", ROW, gt_cos(a))                                                                      \
  X(tanh, "n", ROW, gt_tanh(a))                                                                    \
  X(sigmoid, "n", ROW, gt_sigmoid(a))                                                              \
  X(relu, "n", ROW, gt_relu(a))                                                                    \
  X(gelu, "n", ROW, gt_gelu(a))                                                                    \
  X(gelu_tanh, "n", ROW, gt_gelu_tanh(a))                                                          \
  X(silu, "n", ROW, gt_silu(a))                                                                    \
  X(clamp, "n", ROW, gt_clamp(a, gt_scalar(-1), gt_scalar(1)))                                     \
  X(lt, "nn", ROW, gt_lt(a, b))                                                                    \
  X(isfinite, "n", ROW, gt_isfinite(a))                                                            \
  X(where, "nnb", ROW, gt_where(c, a, b))                                                          \
  X(masked_fill, "nb", ROW, gt_masked_fill(a, b, 5))                                               \
  X(logical_and, "bb", ROW, gt_logical_and(a, b))                                                  \
  X(logical_not, "b", ROW, gt_logical_not(a))                                                      \
  X(cast, "n", ROW, gt_cast(a, gt_dtype_of(a) == GT_F32 ? GT_BF16 : GT_F32))                       \
  X(cast_i32, "n", ROW, gt_cast(a, GT_I32))                                                        \
  X(dropout, "n", ROW, gt_dropout(a, DROPPED))                                                     \
  X(transpose, "n", ALL, gt_contiguous(gt_transpose(a, 0, 1)))                                     \
  X(sum_rows, "n", ROW, gt_sum(a, GT_DIMS(1), false))                                              \
  X(sum_short_rows, "n", ALL, gt_sum(gt_reshape(a, GT_SHAPE(-1, 64)), GT_DIMS(1), false))          \
  X(sum_columns, "n", COLUMN, gt_sum(a, GT_DIMS(0), false))                                        \
  X(sum_all, "n", ALL, gt_sum(a, GT_ALL_DIMS, false))                                              \
  X(mean_rows, "n", ROW, gt_mean(a, GT_DIMS(1), false))                                            \
  X(var_rows, "n", ROW, gt_var(a, GT_DIMS(1), 1, false))                                           \
  X(var_columns, "n", COLUMN, gt_var(a, GT_DIMS(0), 1, false))                                     \
  X(var_all, "n", ALL, gt_var(a, GT_ALL_DIMS, 1, false))                                           \
  X(max_rows, "n", ROW, gt_max(a, GT_DIMS(1), false))                                              \
  X(max_columns, "n", COLUMN, gt_max(a, GT_DIMS(0), false))                                        \
  X(min_all, "n", ALL, gt_min(a, GT_ALL_DIMS, false))                                              \
  X(argmax_rows, "n", ROW, gt_argmax(a, GT_DIMS(1), false))                                        \
  X(argmax_columns, "n", COLUMN, gt_argmax(a, GT_DIMS(0), false))                                  \
  X(argmin_all, "n", ALL, gt_argmin(a, GT_ALL_DIMS, false))                                        \
  X(any_rows, "r", ROW, gt_any(a, GT_DIMS(1), false))                                              \
  X(any_columns, "r", COLUMN, gt_any(a, GT_DIMS(0), false))                                        \
  X(norm_rows, "n", ROW, gt_norm(a, 2, GT_DIMS(1), false))                                         \
  X(norm1_rows, "n", ROW, gt_norm(a, 1, GT_DIMS(1), false))                                        \
  X(norm_all, "n", ALL, gt_norm(a, 2, GT_ALL_DIMS, false))                                         \
  X(logsumexp_rows, "n", ROW, gt_logsumexp(a, GT_DIMS(1), false))                                  \
  X(logsumexp_columns, "n", COLUMN, gt_logsumexp(a, GT_DIMS(0), false))                            \
  X(softmax, "n", ROW, gt_softmax(a, 1))                                                           \
  X(softmax_long_rows, "n", ALL, gt_softmax(gt_reshape(a, GT_SHAPE(-1, long_row())), 1))           \
  X(log_softmax, "n", ROW, gt_log_softmax(a, 1))                                                   \
  X(cumsum_rows, "n", ROW, gt_cumsum(a, 1))                                                        \
  X(cumsum_columns, "n", COLUMN, gt_cumsum(a, 0))                                                  \
  X(topk, "n", ROW, gt_topk(a, 8, 1, true, NULL))

static gt_shape whole_shape(void) {
  return bench.small ? GT_SHAPE(32, 40) : GT_SHAPE(16384, 8192);
}

static int64_t long_row(void) {
  return 8 * whole_shape().dims[1];
}

#define AS_FUNCTION(name, operands, reach, expression)                                             \
  static tensors run_##name(tensors inputs, const void *context) {                                 \
    gt_tensor a = inputs.at[0], b = inputs.at[1], c = inputs.at[2];                                \
    (void)b, (void)c, (void)context;                                                               \
    return (tensors){{expression}};                                                                \
  }
#define AS_ROW(name, operands, reach, expression) {#name, operands, reach, run_##name},

MEMORY_OPS(AS_FUNCTION)
static const memory_op OPS[] = {MEMORY_OPS(AS_ROW)};

/* Normal or positive numbers, or bools that are true half the time or rarely. */
static gt_tensor operand(char letter, gt_dtype dtype) {
  gt_scope scope = gt_scope_begin();
  gt_tensor x = gt_randn(whole_shape(), dtype, split_rows());
  if (letter == 'p')
    x = gt_exp(x);
  else if (letter != 'n')
    x = gt_gt(x, gt_scalar(letter == 'b' ? 0 : bench.small ? 2 : 3.75));
  return gt_scope_return(scope, x);
}

static bool takes_numbers(const memory_op *op) {
  return strpbrk(op->operands, "np") != NULL;
}

/* The last rows or columns go to the CPU. A whole tensor would take too long there. */
static gt_tensor checked_part(const memory_op *op, gt_tensor t) {
  if (op->reach == ALL)
    return t;
  return gt_to_device(gt_slice(t, op->reach == ROW ? 0 : -1, -16, INT64_MAX, 1), GT_CPU);
}

/* The reference is the same op in f64. Dropout's takes its mask from the result. */
static void check_op(const memory_op *op, tensors in, gt_tensor result, gt_dtype dtype) {
  gt_tensor actual = checked_part(op, result);
  for (int i = 0; op->operands[i]; i++) {
    in.at[i] = checked_part(op, in.at[i]);
    if (gt_dtype_of(in.at[i]) != GT_BOOL)
      in.at[i] = gt_cast(in.at[i], GT_F64);
  }
  gt_tensor reference =
      op->run == run_dropout
          ? gt_masked_fill(gt_div(in.at[0], gt_scalar(1 - DROPPED)), gt_eq(actual, gt_scalar(0)), 0)
          : op->run(in, NULL).at[0];
  bool narrow = dtype == GT_BF16 || gt_dtype_of(actual) == GT_BF16;
  check(op->name, actual, reference, narrow ? BF16_TOLERANCE : 1e-4);
}

static double bytes_of(gt_tensor t) {
  gt_shape shape = gt_shape_of(t);
  double bytes = (double)gt_dtype_size(gt_dtype_of(t));
  for (int d = 0; d < shape.ndim; d++)
    bytes *= (double)shape.dims[d];
  return bytes;
}

static double terabytes_per_second(const memory_op *op, gt_dtype dtype) {
  gt_scope scope = gt_scope_begin();
  kernel k = {op->run, .set_count = takes_numbers(op) ? 2 : 4};
  for (int set = 0; set < k.set_count; set++)
    for (int i = 0; op->operands[i]; i++)
      k.sets[set].at[i] = operand(op->operands[i], dtype);
  tensors out;
  double ms = kernel_ms(&k, &out);
  check_op(op, k.sets[0], out.at[0], dtype);
  double bytes = bytes_of(out.at[0]);
  for (int i = 0; op->operands[i]; i++)
    bytes += bytes_of(k.sets[0].at[i]);
  gt_scope_end(scope);
  return bytes / ms / 1e9;
}

static void rows(gt_dtype dtype) {
  double copy_speed = 0;
  for (const memory_op *op = OPS; op < OPS + COUNT_OF(OPS); op++) {
    if (!takes_numbers(op) && dtype != GT_F32)
      continue;
    double speed = terabytes_per_second(op, dtype);
    if (op == OPS)
      copy_speed = speed;
    report("memory", "'op': '%s', 'dtype': '%s', 'tb_per_s': %.5g, 'of_copy': %.4g", op->name,
           gt_dtype_name(takes_numbers(op) ? dtype : GT_BOOL), speed, speed / copy_speed);
  }
}

void bench_memory(void) {
  rows(GT_F32);
  rows(GT_BF16);
}
