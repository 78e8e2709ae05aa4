/* Losses that are short formulas of other ops. One composite checks the inputs, widens them, and
 * reduces what the formula gives. */
#include "ops/loss/loss.h"
#include "ops/require.h"
#include "ops/shaping/compose.h"

#include <math.h>

enum { MOST_OPERANDS = 4 };

typedef struct loss_call loss_call;
struct loss_call {
  gt_tensor (*formula)(const gt_tensor *in, const loss_call *given);
  gt_reduction reduction;
  double number; /* a margin, a threshold or an epsilon */
  int64_t choice, full;
  gt_tensor *count; /* a formula may set it to what a mean divides by */
};

/* `variant`. Otherwise the inputs need only broadcast. */
enum { ONE_SHAPE = 1, BY_LABEL = 2, BY_CLASS = 4, BY_LABELS = BY_LABEL | BY_CLASS };

static gt_tensor plus(gt_tensor x, double number) {
  return gt_add(x, gt_scalar(number));
}

static gt_tensor times(gt_tensor x, double number) {
  return gt_mul(x, gt_scalar(number));
}

static gt_tensor from(double number, gt_tensor x) {
  return gt_sub(gt_scalar(number), x);
}

static gt_tensor at_least(gt_tensor x, double least) {
  return gt_clamp(x, gt_scalar(least), GT_NONE);
}

static gt_tensor unless_equal(gt_tensor x, double value, gt_tensor result) {
  return gt_where(gt_eq(x, gt_scalar(value)), gt_integer(0), result);
}

static gt_tensor weighted(gt_tensor loss, gt_tensor weight) {
  return handle_is_none(weight) ? loss : gt_mul(loss, weight);
}

/* log(1 + exp(x)). */
static gt_tensor soft_plus(gt_tensor x) {
  return gt_neg(gt_logsigmoid(gt_neg(x)));
}

static bool shapes_fit(const op_call *call, const gt_dtype *dtypes) {
  const int kind = call->op->variant;
  const gt_shape x = gt_shape_of(call->in[0]);
  gt_shape wanted = x;
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (kind & (BY_LABEL | BY_CLASS) && x.ndim == 0)
    return op_refuse(call, NULL, "the scores need a last dimension of classes");
  if (kind & BY_LABEL && !dtype_is_index(dtypes[1]))
    return op_refuse(call, "Use gt_cast", "the labels must be i32 or i64");
  wanted.ndim -= kind == BY_LABEL;
  const gt_shape target = gt_shape_of(call->in[1]);
  if (kind && !shape_equal(&wanted, &target))
    return op_refuse(call, "Use gt_reshape or gt_expand", "the target must be %s",
                     shape_text(&wanted).text);
  for (int i = 2; kind && i < call->op->inputs; i++) {
    if (!dtypes[i])
      continue;
    const gt_shape weight = gt_shape_of(call->in[i]);
    gt_shape both = x;
    if (kind == ONE_SHAPE ? !shape_broadcast(&both, &weight) || !shape_equal(&both, &x)
                          : !shape_equal(&weight, &GT_SHAPE(x.dims[x.ndim - 1])))
      return op_refuse(call, NULL, "a weight must %s",
                       kind == ONE_SHAPE ? "broadcast to the target"
                                         : "be a vector of the classes");
  }
  return true;
}

static bool loss_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  loss_call given = *(const loss_call *)call->attributes;
  if (!loss_check_reduction(call->op->name, given.reduction) || !shapes_fit(call, dtypes))
    return false;
  gt_dtype dtype = dtypes[0];
  for (int i = 1; i < call->op->inputs; i++)
    dtype = dtype_promote(dtype, dtypes[i]);
  gt_tensor in[MOST_OPERANDS] = {0};
  for (int i = 0; i < call->op->inputs && i < MOST_OPERANDS; i++) {
    const bool is_label = i == 1 && call->op->variant & BY_LABEL;
    if (dtypes[i])
      in[i] = as_dtype(without_partial(call->op->name, call->in[i]),
                       is_label ? dtypes[i] : dtype_compute(dtype));
  }
  gt_tensor count = GT_NONE;
  given.count = &count;
  gt_tensor loss = given.formula(in, &given);
  if (given.reduction == GT_REDUCE_MEAN && handle_is_none(count))
    loss = mean_in_parts(loss, GT_ALL_DIMS);
  else if (given.reduction != GT_REDUCE_NONE)
    loss = sum_in_parts(loss, GT_ALL_DIMS);
  if (given.reduction == GT_REDUCE_MEAN && !handle_is_none(count))
    loss = loss_mean(loss, count);
  outputs[0] = as_dtype(loss, dtype);
  return true;
}

#define LOSS(op_name, names, required, count, kind)                                                \
  {                                                                                                \
    COMPOSED(op_name, names, required, count, loss_compose,                                        \
             "keeps every split; a mean or a sum then gives P"),                                   \
        .variant = (kind)                                                                          \
  }

static gt_tensor apply(const op *definition, loss_call given, gt_tensor x, gt_tensor target,
                       gt_tensor third, gt_tensor fourth) {
  return op_apply(
      &(op_call){.op = definition, .in = {x, target, third, fourth}, .attributes = &given});
}

/* With `choice`, it is the Huber loss. */
static gt_tensor smooth_l1(const gt_tensor *in, const loss_call *given) {
  const double beta = given->number;
  if (!(beta > 0) && (given->choice || beta != 0)) {
    gt_fail(given->choice ? "huber_loss: delta must be positive"
                          : "smooth_l1_loss: beta must be 0 or more");
    return FAILED;
  }
  gt_tensor distance = gt_abs(gt_sub(in[0], in[1]));
  if (beta == 0)
    return distance;
  gt_tensor near = gt_clamp(distance, GT_NONE, gt_scalar(beta));
  gt_tensor loss = gt_where(gt_lt(distance, gt_scalar(beta)), times(gt_mul(near, near), 0.5 / beta),
                            plus(distance, -beta / 2));
  return given->choice ? times(loss, beta) : loss;
}

gt_tensor gt_smooth_l1_loss(gt_tensor x, gt_tensor target, double beta, gt_reduction reduction) {
  static const op definition = LOSS("smooth_l1_loss", "x,target", 2, 2, ONE_SHAPE);
  return apply(&definition, (loss_call){smooth_l1, reduction, beta}, x, target, GT_NONE, GT_NONE);
}

gt_tensor gt_huber_loss(gt_tensor x, gt_tensor target, double delta, gt_reduction reduction) {
  static const op definition = LOSS("huber_loss", "x,target", 2, 2, ONE_SHAPE);
  return apply(&definition, (loss_call){smooth_l1, reduction, delta, true}, x, target, GT_NONE,
               GT_NONE);
}

static const double LEAST_LOGARITHM = -100;

static bool entropy_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const gt_tensor *in = call->in;
  outputs[0] = gt_sub(gt_mul(plus(in[1], -1), at_least(gt_log1p(gt_neg(in[0])), LEAST_LOGARITHM)),
                      gt_mul(in[1], at_least(gt_log(in[0]), LEAST_LOGARITHM)));
  return true;
}

/* The slope stays finite at probabilities of 0 and 1. */
static void entropy_backward(op_backward *pass) {
  const gt_tensor x = pass->in[0];
  if (pass->needs[0])
    pass->din[0] = gt_mul(pass->dout[0],
                          gt_div(gt_sub(x, pass->in[1]), at_least(gt_mul(x, from(1, x)), 1e-12)));
  if (pass->needs[1])
    pass->din[1] = gt_mul(pass->dout[0], gt_sub(gt_log1p(gt_neg(x)), gt_log(x)));
}

static gt_tensor binary_entropy(const gt_tensor *in, const loss_call *given) {
  (void)given;
  static const op ENTROPY = {COMPOSED("entropy", "x,target", 2, 2, entropy_compose, NULL),
                             .internal = true, .backward = entropy_backward,
                             .saves = INPUT(0) | INPUT(1)};
  require_everywhere(
      gt_logical_not(gt_logical_or(gt_lt(in[0], gt_integer(0)), gt_gt(in[0], gt_integer(1)))),
      FAULT_PROBABILITY);
  return weighted(op_apply(&(op_call){.op = &ENTROPY, .in = {in[0], in[1]}}), in[2]);
}

gt_tensor gt_binary_cross_entropy(gt_tensor x, gt_tensor target, gt_tensor weight,
                                  gt_reduction reduction) {
  static const op definition = LOSS("binary_cross_entropy", "x,target,weight", 2, 3, ONE_SHAPE);
  return apply(&definition, (loss_call){binary_entropy, reduction}, x, target, weight, GT_NONE);
}

static gt_tensor logistic(const gt_tensor *in, const loss_call *given) {
  (void)given;
  gt_tensor loss = gt_binary_cross_entropy_with_logits(in[0], in[1], GT_REDUCE_NONE);
  if (!handle_is_none(in[3]))
    loss = gt_add(loss, gt_mul(gt_mul(plus(in[3], -1), in[1]), soft_plus(gt_neg(in[0]))));
  return weighted(loss, in[2]);
}

gt_tensor gt_weighted_logistic_loss(gt_tensor logits, gt_tensor target, gt_tensor weight,
                                    gt_tensor positive_weight, gt_reduction reduction) {
  static const op definition =
      LOSS("weighted_logistic_loss", "logits,target,weight,positive_weight", 2, 4, ONE_SHAPE);
  return apply(&definition, (loss_call){logistic, reduction}, logits, target, weight,
               positive_weight);
}

static gt_tensor soft_margin(const gt_tensor *in, const loss_call *given) {
  (void)given;
  return soft_plus(gt_neg(gt_mul(in[0], in[1])));
}

gt_tensor gt_soft_margin_loss(gt_tensor x, gt_tensor target, gt_reduction reduction) {
  static const op definition = LOSS("soft_margin_loss", "x,target", 2, 2, 0);
  return apply(&definition, (loss_call){soft_margin, reduction}, x, target, GT_NONE, GT_NONE);
}

static gt_tensor divergence(const gt_tensor *in, const loss_call *given) {
  if (given->choice)
    return gt_mul(gt_exp(in[1]), gt_sub(in[1], in[0]));
  gt_tensor logarithm = gt_log(gt_where(gt_eq(in[1], gt_integer(0)), gt_integer(1), in[1]));
  return gt_mul(in[1], gt_sub(logarithm, in[0]));
}

gt_tensor gt_kl_div(gt_tensor x, gt_tensor target, bool log_target, gt_reduction reduction) {
  static const op definition = LOSS("kl_div", "x,target", 2, 2, 0);
  return apply(&definition, (loss_call){divergence, reduction, .choice = log_target}, x, target,
               GT_NONE, GT_NONE);
}

static gt_tensor poisson(const gt_tensor *in, const loss_call *given) {
  gt_tensor loss = given->choice ? gt_sub(gt_exp(in[0]), gt_mul(in[1], in[0]))
                                 : gt_sub(in[0], gt_mul(in[1], gt_log(plus(in[0], given->number))));
  if (!given->full)
    return loss;
  gt_tensor n = at_least(in[1], 1);
  gt_tensor stirling = plus(gt_sub(gt_mul(plus(n, 0.5), gt_log(n)), n), log(2 * M_PI) / 2);
  return gt_add(loss, unless_equal(n, 1, stirling));
}

gt_tensor gt_poisson_nll_loss(gt_tensor x, gt_tensor target, bool log_input, bool full,
                              double epsilon, gt_reduction reduction) {
  static const op definition = LOSS("poisson_nll_loss", "x,target", 2, 2, 0);
  return apply(&definition, (loss_call){poisson, reduction, epsilon, log_input, full}, x, target,
               GT_NONE, GT_NONE);
}

/* A variance that is raised still gets its gradient. */
static gt_tensor gaussian(const gt_tensor *in, const loss_call *given) {
  gt_tensor fixed = gt_detach(in[2]);
  gt_tensor variance = gt_where(gt_lt(fixed, gt_scalar(given->number)),
                                plus(gt_sub(in[2], fixed), given->number), in[2]);
  gt_tensor error = gt_sub(in[0], in[1]);
  gt_tensor twice = gt_add(gt_log(variance), gt_div(gt_mul(error, error), variance));
  return times(given->full ? plus(twice, log(2 * M_PI)) : twice, 0.5);
}

gt_tensor gt_gaussian_nll_loss(gt_tensor x, gt_tensor target, gt_tensor variance, bool full,
                               double epsilon, gt_reduction reduction) {
  static const op definition = LOSS("gaussian_nll_loss", "x,target,variance", 3, 3, 0);
  return apply(&definition, (loss_call){gaussian, reduction, epsilon, .full = full}, x, target,
               variance, GT_NONE);
}

static gt_tensor hinge(const gt_tensor *in, const loss_call *given) {
  return gt_add(unless_equal(in[1], 1, at_least(from(given->number, in[0]), 0)),
                unless_equal(in[1], -1, in[0]));
}

gt_tensor gt_hinge_embedding_loss(gt_tensor x, gt_tensor target, double margin,
                                  gt_reduction reduction) {
  static const op definition = LOSS("hinge_embedding_loss", "x,target", 2, 2, 0);
  return apply(&definition, (loss_call){hinge, reduction, margin}, x, target, GT_NONE, GT_NONE);
}

static gt_tensor ranking(const gt_tensor *in, const loss_call *given) {
  return at_least(from(given->number, gt_mul(in[2], gt_sub(in[0], in[1]))), 0);
}

gt_tensor gt_margin_ranking_loss(gt_tensor a, gt_tensor b, gt_tensor target, double margin,
                                 gt_reduction reduction) {
  static const op definition = LOSS("margin_ranking_loss", "a,b,target", 3, 3, 0);
  return apply(&definition, (loss_call){ranking, reduction, margin}, a, b, target, GT_NONE);
}

static gt_tensor row_sums(gt_tensor x) {
  return without_partial("a loss", gt_sum(x, GT_DIMS(-1), false));
}

static gt_tensor cosine(const gt_tensor *in, const loss_call *given) {
  const double least = 1e-12;
  gt_tensor squares = gt_mul(plus(row_sums(gt_mul(in[0], in[0])), least),
                             plus(row_sums(gt_mul(in[1], in[1])), least));
  gt_tensor c = gt_div(row_sums(gt_mul(in[0], in[1])), gt_sqrt(squares));
  return gt_where(
      gt_eq(in[2], gt_integer(1)), from(1, c),
      gt_where(gt_eq(in[2], gt_integer(-1)), at_least(plus(c, -given->number), 0), gt_integer(0)));
}

gt_tensor gt_cosine_embedding_loss(gt_tensor a, gt_tensor b, gt_tensor target, double margin,
                                   gt_reduction reduction) {
  static const op definition = LOSS("cosine_embedding_loss", "a,b,target", 3, 3, 0);
  return apply(&definition, (loss_call){cosine, reduction, margin}, a, b, target, GT_NONE);
}

static gt_tensor label_scores(gt_tensor x, gt_tensor labels) {
  return gt_gather(x, -1, gt_unsqueeze(labels, -1));
}

/* `choice` is the label that does not count. */
static gt_tensor likelihood(const gt_tensor *in, const loss_call *given) {
  gt_tensor counts = gt_ne(in[1], gt_integer(given->choice));
  gt_tensor labels = gt_where(counts, in[1], gt_integer(0));
  gt_tensor loss = gt_neg(gt_squeeze(label_scores(in[0], labels), GT_DIMS(-1)));
  gt_tensor weight = gt_cast(counts, gt_dtype_of(in[0]));
  if (!handle_is_none(in[2])) {
    weight = gt_where(counts, gt_index(gt_detach(in[2]), &labels, 1), gt_integer(0));
    loss = gt_mul(loss, weight);
  }
  *given->count = without_partial("nll_loss", gt_sum(weight, GT_ALL_DIMS, false));
  return gt_where(counts, loss, gt_integer(0));
}

gt_tensor gt_nll_loss(gt_tensor x, gt_tensor labels, const gt_cross_entropy_options *options) {
  static const op definition = LOSS("nll_loss", "x,labels,class_weights", 2, 3, BY_LABEL);
  gt_cross_entropy_options o;
  if (!cross_entropy_read_options("nll_loss", &o, options))
    return FAILED;
  if (o.label_smoothing != 0) {
    gt_fail("nll_loss: it takes no label smoothing. Use gt_cross_entropy");
    return FAILED;
  }
  return apply(&definition, (loss_call){likelihood, o.reduction, .choice = o.ignore_index}, x,
               labels, o.class_weights, GT_NONE);
}

static gt_tensor soft_entropy(const gt_tensor *in, const loss_call *given) {
  const double classes = (double)max64(gt_size(in[0], -1), 1);
  gt_tensor target =
      given->number == 0 ? in[1] : plus(times(in[1], 1 - given->number), given->number / classes);
  return gt_neg(
      gt_sum(gt_mul(gt_log_softmax(in[0], -1), weighted(target, in[2])), GT_DIMS(-1), false));
}

gt_tensor gt_soft_cross_entropy(gt_tensor logits, gt_tensor target,
                                const gt_cross_entropy_options *options) {
  static const op definition =
      LOSS("soft_cross_entropy", "logits,target,class_weights", 2, 3, BY_CLASS);
  gt_cross_entropy_options o;
  if (!cross_entropy_read_options("soft_cross_entropy", &o, options))
    return FAILED;
  return apply(&definition, (loss_call){soft_entropy, o.reduction, o.label_smoothing}, logits,
               target, o.class_weights, GT_NONE);
}

static gt_tensor multi_margin(const gt_tensor *in, const loss_call *given) {
  if (given->choice != 1 && given->choice != 2) {
    gt_fail("multi_margin_loss: the power must be 1 or 2");
    return FAILED;
  }
  gt_tensor own = without_partial("multi_margin_loss", label_scores(in[0], in[1]));
  gt_tensor excess = gt_relu(gt_add(from(given->number, own), in[0]));
  gt_tensor is_label = gt_eq(count_from(0, gt_size(in[0], -1), 1, in[0]), gt_unsqueeze(in[1], -1));
  gt_tensor terms =
      gt_where(is_label, gt_integer(0), given->choice == 2 ? gt_mul(excess, excess) : excess);
  return weighted(gt_mean(terms, GT_DIMS(-1), false),
                  handle_is_none(in[2]) ? GT_NONE : gt_index(in[2], &in[1], 1));
}

gt_tensor gt_multi_margin_loss(gt_tensor x, gt_tensor labels, int64_t power, double margin,
                               gt_tensor weight, gt_reduction reduction) {
  static const op definition = LOSS("multi_margin_loss", "x,labels,weight", 2, 3, BY_LABEL);
  return apply(&definition, (loss_call){multi_margin, reduction, margin, power}, x, labels, weight,
               GT_NONE);
}

static gt_tensor multilabel_margin(const gt_tensor *in, const loss_call *given) {
  (void)given;
  const gt_tensor zero = gt_integer(0);
  gt_tensor counts = gt_eq(gt_cumsum(gt_lt(in[1], zero), -1), zero);
  gt_tensor labels = gt_where(counts, in[1], zero);
  gt_tensor is_label = gt_scatter_add(gt_lt(labels, zero), -1, labels, counts);
  gt_tensor own = without_partial("multilabel_margin_loss", gt_gather(in[0], -1, labels));
  gt_tensor excess = gt_relu(gt_add(gt_unsqueeze(from(1, own), -1), gt_unsqueeze(in[0], -2)));
  gt_tensor pairs =
      gt_logical_and(gt_unsqueeze(counts, -1), gt_unsqueeze(gt_logical_not(is_label), -2));
  return gt_mean(gt_sum(gt_where(pairs, excess, zero), GT_DIMS(-1), false), GT_DIMS(-1), false);
}

gt_tensor gt_multilabel_margin_loss(gt_tensor x, gt_tensor labels, gt_reduction reduction) {
  static const op definition = LOSS("multilabel_margin_loss", "x,labels", 2, 2, BY_LABELS);
  return apply(&definition, (loss_call){multilabel_margin, reduction}, x, labels, GT_NONE, GT_NONE);
}
