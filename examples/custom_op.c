/* A user-defined op: the weighted sum of squares of each row, out[r] = sum of w[c] x[r, c]^2.
 *
 * Its kernel sees one shard and knows nothing of ranks. Its factors give it every layout:
 *   mpirun -n 3 custom_op */
#include <gestalt.h>

#include <stdlib.h>

static void energy_kernel(const gt_kernel_call *call) {
  if (call->in[0].dtype != GT_F32) {
    gt_fail("energy: the inputs must be f32");
    return;
  }
  const float *x = call->in[0].data;
  const float *w = call->in[1].data;
  float *out = call->out[0].data;
  int64_t rows = call->in[0].shape.dims[0];
  int64_t columns = call->in[0].shape.dims[1];
  for (int64_t r = 0; r < rows; r++) {
    out[r] = 0;
    for (int64_t c = 0; c < columns; c++)
      out[r] += w[c] * x[r * columns + c] * x[r * columns + c];
  }
}

/* A gradient is written with ops on whole tensors. */
static void energy_gradient(const gt_gradient_call *call) {
  gt_tensor x = call->in[0];
  gt_tensor slope = gt_mul(gt_unsqueeze(call->out_gradient[0], 1), x);
  if (call->needed[0])
    call->in_gradient[0] = gt_mul(gt_mul(slope, call->in[1]), gt_scalar(2));
  if (call->needed[1])
    call->in_gradient[1] = gt_sum(gt_mul(slope, x), GT_DIMS(0), false);
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  const gt_op *energy = gt_op_define(
      GT_OPTIONS(gt_op_options, .name = "energy", .factors = "rc,c->r", .linear = "1",
                 .autocast = GT_AUTOCAST_FULL, .cpu = energy_kernel, .gradient = energy_gradient));
  gt_placement all = gt_placement_all(GT_CPU);
  const float x[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const float w[3] = {1, 10, 100};

  /* Split rows give a split result. Split columns give a partial sum. */
  for (int dim = 0; dim < 2; dim++) {
    gt_scope scope = gt_scope_begin();
    gt_tensor inputs[] = {gt_from_host(x, GT_SHAPE(2, 3), GT_F32, GT_ON(all, GT_S(dim))),
                          gt_parameter(gt_from_host(w, GT_SHAPE(3), GT_F32, GT_ON(all, GT_B)))};
    gt_tensor out;
    gt_op_apply(energy, inputs, NULL, &out);
    gt_backward(gt_sum(out, GT_ALL_DIMS, false));
    gt_report("With x as S(%d), the result and the gradient of w are", dim);
    gt_print(out);
    gt_print(gt_grad(inputs[1]));
    gt_scope_end(scope);
  }
  gt_finalize();
  return EXIT_SUCCESS;
}
