#include "kernels/flops.h"

#include "kernels/attention_sequences.h"

flop_counter flops;

double matmul_flops(const void *args) {
  const matmul_args *product = args;
  const gt_shape *a = &product->a->shape;
  return 2 * (double)array_count(product->out) * (double)a->dims[a->ndim - 1];
}

double fp8_matmul_flops(const void *args) {
  const fp8_matmul_args *product = args;
  return 2 * (double)array_count(product->out) * (double)product->a->shape.dims[1];
}

double weight_gradient_flops(const void *args) {
  const weight_gradient_args *product = args;
  return 2 * (double)array_count(product->weight) * (double)product->x->shape.dims[0];
}

double grouped_product_flops(const void *args) {
  const grouped_product_args *call = args;
  return 2 * (double)call->groups.expected_rows * (double)shape_span(&call->weights->shape, 1, 3);
}

double grouped_gradient_flops(const void *args) {
  const grouped_gradient_args *call = args;
  return 2 * (double)call->groups.expected_rows * (double)shape_span(&call->out->shape, 1, 3);
}

static double window_flops(const array *out, const array *weight) {
  return 2 * (double)array_count(out) * (double)shape_span(&weight->shape, 1, weight->shape.ndim);
}

double convolution_flops(const void *args) {
  const convolution_args *call = args;
  return window_flops(call->out, call->weight);
}

double convolution_backward_flops(const void *args) {
  const convolution_backward_args *call = args;
  return (call->x_gradient ? window_flops(call->out_gradient, call->weight) : 0) +
         (call->weight_gradient ? window_flops(call->out_gradient, call->weight_gradient) : 0);
}

/* The pairs of a query and a key that the mask lets through. Where a row holds several sequences
 * their starts are on the device, so this takes each query to see as many keys as one can have. */
static double scores(const attention_args *args) {
  const int64_t *dims = args->query.shape.dims;
  sequence_table table = sequence_table_of(args);
  table.query_starts = table.key_starts = table.key_lengths = NULL;
  table.sequences = 1;
  const sequence row = sequence_at(&table, 0, 0, NULL);
  double in_row = 0;
  for (int64_t i = 0; i < row.queries; i++) {
    const token_range seen = keys_seen_by(&row, i, i + 1);
    in_row += (double)clamp64(seen.end - seen.begin, 0, table.longest_key);
  }
  return in_row * (double)dims[0] * (double)dims[2];
}

double attention_flops(const void *args) {
  const attention_args *call = args;
  return 2 * scores(call) * (double)(call->query.shape.dims[3] + call->value.shape.dims[3]);
}

/* It computes the scores again, then the gradients of the probabilities and the three inputs. */
double attention_backward_flops(const void *args) {
  const attention_args *call = &((const attention_backward_args *)args)->forward;
  return 2 * scores(call) * (double)(3 * call->query.shape.dims[3] + 2 * call->value.shape.dims[3]);
}
