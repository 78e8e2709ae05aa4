#include "kernels/flops.h"

flop_counter flops;

double matmul_flops(const void *args) {
  const matmul_args *product = args;
  const gt_shape *a = &product->a->shape;
  return 2 * (double)array_count(product->out) * (double)a->dims[a->ndim - 1];
}

double weight_gradient_flops(const void *args) {
  const weight_gradient_args *product = args;
  return 2 * (double)array_count(product->weight) * (double)product->x->shape.dims[0];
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

static int64_t keys_seen(const attention_args *args, int64_t query) {
  int64_t keys = args->key.shape.dims[1];
  int64_t diagonal = query + args->diagonal_offset +
                     (args->alignment == ALIGN_BOTTOM_RIGHT ? keys - args->total_queries : 0);
  int64_t first = args->window > 0 ? max64(diagonal - args->window + 1, 0) : 0;
  int64_t end = args->causal ? min64(diagonal + 1, keys) : keys;
  return min64(max64(end - first, 0), args->longest_key);
}

/* The pairs of a query and a key that the mask lets through. Where a row holds several sequences
 * their starts are on the device, so this takes each query to see as many keys as one can have. */
static double scores(const attention_args *args) {
  const int64_t *dims = args->query.shape.dims;
  double in_row = 0;
  for (int64_t i = 0; i < dims[1]; i++)
    in_row += (double)keys_seen(args, args->first_query + i);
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
