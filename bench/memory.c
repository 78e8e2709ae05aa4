/* Ops whose cost is their memory traffic, against a copy of the same tensors. Traffic is each input
 * read once and the output written once. */
#include "bench/bench.h"

typedef struct memory_op {
  const char *name;
  gt_tensor (*unary)(gt_tensor x);
  gt_tensor (*binary)(gt_tensor a, gt_tensor b);
  bool mixes_rows;
} memory_op;

static gt_tensor scale(gt_tensor x) {
  return gt_mul(x, gt_scalar(3));
}

static gt_tensor cast(gt_tensor x) {
  return gt_cast(x, gt_dtype_of(x) == GT_F32 ? GT_BF16 : GT_F32);
}

static gt_tensor sum_rows(gt_tensor x) {
  return gt_sum(x, GT_DIMS(1), false);
}

static gt_tensor max_rows(gt_tensor x) {
  return gt_max(x, GT_DIMS(1), false);
}

static gt_tensor sum_columns(gt_tensor x) {
  return gt_sum(x, GT_DIMS(0), false);
}

static gt_tensor sum_all(gt_tensor x) {
  return gt_sum(x, GT_ALL_DIMS, false);
}

/* The first is what the others are measured against. */
static const memory_op OPS[] = {
    {"copy", gt_contiguous},
    {"add", .binary = gt_add},
    {"mul", .binary = gt_mul},
    {"scale", scale},
    {"relu", gt_relu},
    {"exp", gt_exp},
    {"gelu_tanh", gt_gelu_tanh},
    {"cast", cast},
    {"sum_rows", sum_rows},
    {"max_rows", max_rows},
    {"sum_columns", sum_columns, .mixes_rows = true},
    {"sum_all", sum_all, .mixes_rows = true},
};

static tensors apply(tensors in, const void *context) {
  const memory_op *op = context;
  return (tensors){{op->binary ? op->binary(in.at[0], in.at[1]) : op->unary(in.at[0])}};
}

/* As much as a check needs: the last rows, if each is worked on alone. */
static gt_tensor checked_part(const memory_op *op, gt_tensor t) {
  return gt_to_device(op->mixes_rows ? t : gt_slice(t, 0, -16, INT64_MAX, 1), GT_CPU);
}

/* The reference is the CPU back end in f64. */
static void check_op(const memory_op *op, tensors in, gt_tensor actual) {
  for (int i = 0; i < (op->binary ? 2 : 1); i++)
    in.at[i] = gt_cast(checked_part(op, in.at[i]), GT_F64);
  check(op->name, checked_part(op, actual), apply(in, op).at[0],
        gt_dtype_of(actual) == GT_BF16 ? BF16_TOLERANCE : 1e-4);
}

static double bytes_of(gt_tensor t) {
  gt_shape shape = gt_shape_of(t);
  double bytes = (double)gt_dtype_size(gt_dtype_of(t));
  for (int d = 0; d < shape.ndim; d++)
    bytes *= (double)shape.dims[d];
  return bytes;
}

static void rows(gt_dtype dtype) {
  const gt_shape shape = bench.small ? GT_SHAPE(32, 40) : GT_SHAPE(16384, 8192);
  gt_scope inputs = gt_scope_begin();
  kernel k = {apply, .set_count = 2};
  for (int set = 0; set < k.set_count; set++)
    for (int i = 0; i < 2; i++)
      k.sets[set].at[i] = gt_randn(shape, dtype, split_rows());

  double copy_speed = 0;
  for (const memory_op *op = OPS; op < OPS + COUNT_OF(OPS); op++) {
    gt_scope scope = gt_scope_begin();
    tensors out;
    k.context = op;
    double ms = kernel_ms(&k, &out);
    check_op(op, k.sets[0], out.at[0]);
    double bytes = (op->binary ? 2 : 1) * bytes_of(k.sets[0].at[0]) + bytes_of(out.at[0]);
    double speed = bytes / ms / 1e9;
    if (op == OPS)
      copy_speed = speed;
    report("memory", "'op': '%s', 'dtype': '%s', 'tb_per_s': %.5g, 'of_copy': %.4g", op->name,
           gt_dtype_name(dtype), speed, speed / copy_speed);
    gt_scope_end(scope);
  }
  gt_scope_end(inputs);
}

void bench_memory(void) {
  rows(GT_F32);
  rows(GT_BF16);
}
