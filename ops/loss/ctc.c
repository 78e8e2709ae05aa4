/* Connectionist temporal classification (Graves and others, 2006), as a recurrence of ordinary ops
 * over the steps. A target's states are its labels, with a blank before each and after the last. */
#include "ops/loss/loss.h"
#include "ops/shaping/compose.h"
#include "runtime/options.h"

#include <math.h>

enum { SCORES, TARGETS, STEPS, LENGTHS };

/* Stands for the logarithm of 0, which would make gradients NaN. */
static const double IMPOSSIBLE = -1e30;

static gt_tensor only_where(gt_tensor possible, gt_tensor x) {
  return gt_where(possible, x, gt_scalar(IMPOSSIBLE));
}

static gt_tensor shifted(gt_tensor states, int64_t by, double fill) {
  return gt_pad(states, 1, by, -by, fill);
}

static gt_tensor either(const gt_tensor *ways, int count) {
  return gt_logsumexp(gt_stack(ways, count, 0), GT_DIMS(0), false);
}

/* The class of each state, as [N, 2 S + 1]. */
static gt_tensor spell_states(gt_tensor targets, gt_tensor lengths, int64_t blank) {
  const gt_shape shape = gt_shape_of(targets);
  gt_tensor counts = gt_lt(count_from(0, shape.dims[1], 1, targets), lengths);
  gt_tensor pairs =
      gt_pad(gt_unsqueeze(gt_where(counts, targets, gt_integer(blank)), 2), 2, 1, 0, (double)blank);
  return gt_pad(gt_reshape(pairs, GT_SHAPE(shape.dims[0], 2 * shape.dims[1])), 1, 0, 1,
                (double)blank);
}

/* The log-probability of each target. `scores` is [N, T, C], and the two lengths are [N, 1]. */
static gt_tensor sum_paths(gt_tensor scores, gt_tensor states, gt_tensor steps, gt_tensor lengths) {
  const gt_shape shape = GT_SHAPE(gt_size(scores, 0), gt_size(scores, 1), gt_size(states, 1));
  gt_tensor emitted = gt_gather(scores, 2, gt_expand(gt_unsqueeze(states, 1), shape));
  /* The logarithms grow with each step, and in f32 would leave a gradient four digits. */
  emitted = gt_clamp(as_dtype(emitted, GT_F64), gt_scalar(IMPOSSIBLE), GT_NONE);
  gt_tensor place = count_from(0, shape.dims[2], 1, scores);
  gt_tensor may_skip = gt_ne(states, shifted(states, 2, -1));
  gt_tensor zeros = gt_zeros(gt_shape_of(states), GT_F64, gt_layout_of(states));
  gt_tensor reached = only_where(gt_eq(place, gt_integer(0)), zeros);
  for (int64_t t = 0; t < shape.dims[1] && !gt_is_null(reached); t++) {
    gt_scope scope = gt_scope_begin();
    const gt_tensor ways[] = {reached, shifted(reached, 1, IMPOSSIBLE),
                              only_where(may_skip, shifted(reached, 2, IMPOSSIBLE))};
    gt_tensor now = gt_squeeze(gt_slice(emitted, 1, t, t + 1, 1), GT_DIMS(1));
    reached = gt_scope_return(
        scope, gt_where(gt_gt(steps, gt_integer(t)), gt_add(either(ways, 3), now), reached));
  }
  gt_tensor last = gt_mul(lengths, gt_integer(2));
  const gt_tensor ends[] = {gt_gather(reached, 1, last),
                            gt_gather(shifted(reached, 1, IMPOSSIBLE), 1, last)};
  return either(ends, 2);
}

/* Zeros whose slope is the probabilities. That gives PyTorch's gradient, which is the same as the
 * plain one after it has passed through a log_softmax. */
static gt_tensor normalising_term(gt_tensor scores, gt_tensor steps) {
  gt_tensor total = gt_sum(gt_exp(scores), GT_DIMS(2), false);
  gt_tensor counts = gt_lt(count_from(0, gt_size(scores, 1), 1, scores), steps);
  return gt_sum(gt_where(counts, gt_sub(total, gt_detach(total)), gt_integer(0)), GT_DIMS(1), true);
}

static bool ctc_fits(const op_call *call, const gt_dtype *dtypes, int64_t blank) {
  const gt_shape scores = gt_shape_of(call->in[SCORES]);
  bool fits = scores.ndim == 3 && dtype_is_float(dtypes[SCORES]);
  for (int i = TARGETS; fits && i <= LENGTHS; i++) {
    const gt_shape shape = gt_shape_of(call->in[i]);
    fits = dtype_is_index(dtypes[i]) && shape.ndim == (i == TARGETS ? 2 : 1) &&
           shape.dims[0] == scores.dims[1];
  }
  if (!fits)
    return op_refuse(call, NULL, "it needs floats [T, N, C], and i32 or i64 [N, S], [N] and [N]");
  return (blank >= 0 && blank < scores.dims[2]) ||
         op_refuse(call, NULL, "the blank must be one of the classes");
}

static bool ctc_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_ctc_options o;
  if (!options_read("ctc_loss", &o, sizeof o, call->attributes) ||
      !loss_check_reduction("ctc_loss", o.reduction) || !ctc_fits(call, dtypes, o.blank))
    return false;
  gt_tensor in[LENGTHS + 1];
  for (int i = SCORES; i <= LENGTHS; i++) {
    in[i] = i == SCORES ? gt_transpose(call->in[i], 0, 1) : call->in[i];
    in[i] = without_partial("ctc_loss", split_elsewhere("ctc_loss", in[i], ~(dim_set)1));
    in[i] = i >= STEPS ? gt_unsqueeze(in[i], 1) : in[i];
  }
  gt_tensor scores = as_dtype(in[SCORES], dtype_compute(dtypes[SCORES]));
  gt_tensor states = spell_states(in[TARGETS], in[LENGTHS], o.blank);
  if (gt_is_null(scores) || gt_is_null(states))
    return false;
  gt_tensor loss = gt_neg(sum_paths(scores, states, in[STEPS], in[LENGTHS]));
  if (gt_requires_grad(scores))
    loss = gt_add(loss, normalising_term(scores, in[STEPS]));
  loss = gt_where(gt_gt(loss, gt_scalar(-IMPOSSIBLE / 2)),
                  gt_scalar(o.zero_infinity ? 0 : INFINITY), loss);
  if (o.reduction == GT_REDUCE_MEAN)
    loss = mean_in_parts(gt_div(loss, gt_maximum(in[LENGTHS], gt_integer(1))), GT_ALL_DIMS);
  else
    loss = sum_in_parts(loss, o.reduction == GT_REDUCE_SUM ? GT_ALL_DIMS : GT_DIMS(1));
  outputs[0] = as_dtype(loss, dtypes[SCORES]);
  return true;
}

static const op CTC = {COMPOSED("ctc_loss", "scores,targets,steps,lengths", 4, 4, ctc_compose,
                                "keeps a split of the batch, and moves any other there")};

gt_tensor gt_ctc_loss(gt_tensor scores, gt_tensor targets, gt_tensor steps, gt_tensor lengths,
                      const gt_ctc_options *options) {
  return op_apply(
      &(op_call){.op = &CTC, .in = {scores, targets, steps, lengths}, .attributes = options});
}
