/* Rotary position embedding, composed of elementwise ops in f32 or f64. */
#include "ops/reduction/lines.h"

static bool rotary_fits(const op_call *call, const gt_dtype *dtypes) {
  gt_shape x = gt_shape_of(call->in[0]);
  gt_shape frequencies = gt_shape_of(call->in[1]);
  gt_shape positions = gt_shape_of(call->in[2]);
  if (!dtype_is_float(dtypes[0]) || !dtype_is_float(dtypes[1]))
    return op_refuse(call, "Use gt_cast", "x and the frequencies must be floats");
  if (x.ndim < 1 || x.ndim == GT_MAX_DIMS)
    return op_refuse(call, NULL, "x needs from 1 to %d dimensions", GT_MAX_DIMS - 1);
  if (frequencies.ndim != 1 || 2 * frequencies.dims[0] > x.dims[x.ndim - 1])
    return op_refuse(call, NULL, "the frequencies must be a vector, one at most for each pair");
  x.ndim--;
  if (!shape_broadcast(&positions, &x) || !shape_equal(&positions, &x))
    return op_refuse(call, NULL, "the positions must broadcast to %s", shape_text(&x).text);
  return true;
}

static bool rotary_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_rotary_pairing pairing = *(const gt_rotary_pairing *)call->attributes;
  bool interleaved = pairing == GT_ROTARY_INTERLEAVED;
  if (!interleaved && pairing != GT_ROTARY_HALVES)
    return gt_fail("rotary_embedding: %d is not a pairing", pairing);
  if (!rotary_fits(call, dtypes))
    return false;
  gt_shape shape = gt_shape_of(call->in[0]);
  int64_t last = shape.ndim - 1;
  int64_t pairs = gt_size(call->in[1], 0);
  gt_dtype compute = dtype_compute(dtype_promote(dtypes[0], dtypes[1]));
  gt_tensor x = with_whole_lines("rotary_embedding", call->in[0], last);
  gt_tensor angles =
      gt_mul(gt_unsqueeze(as_dtype(call->in[2], compute), -1), as_dtype(call->in[1], compute));
  gt_tensor cosine = gt_cos(angles);
  gt_tensor sine = gt_sin(angles);
  gt_tensor a = gt_slice(x, last, 0, interleaved ? 2 * pairs : pairs, interleaved ? 2 : 1);
  gt_tensor b = gt_slice(x, last, interleaved ? 1 : pairs, 2 * pairs, interleaved ? 2 : 1);
  gt_tensor turned[] = {gt_sub(gt_mul(a, cosine), gt_mul(b, sine)),
                        gt_add(gt_mul(b, cosine), gt_mul(a, sine))};
  bool has_rest = shape.dims[last] > 2 * pairs;
  shape.dims[last] = 2 * pairs;
  outputs[0] = as_dtype(gt_reshape(gt_stack(turned, 2, interleaved ? -1 : -2), shape), dtypes[0]);
  if (has_rest)
    outputs[0] =
        gt_concat((gt_tensor[]){outputs[0], gt_slice(x, last, 2 * pairs, INT64_MAX, 1)}, 2, last);
  return true;
}

static const op ROTARY = {.name = "rotary_embedding",
                          .operands = "x,frequencies,positions",
                          .inputs = 3,
                          .rule_text = "a split of the last dimension moves to another",
                          .compose = rotary_compose};

gt_tensor gt_rotary_embedding(gt_tensor x, gt_tensor frequencies, gt_tensor positions,
                              gt_rotary_pairing pairing) {
  return op_apply(
      &(op_call){.op = &ROTARY, .in = {x, frequencies, positions}, .attributes = &pairing});
}
