/* From a tensor's name and shape to the stored tensor that it comes from. */
#include "nn/checkpoint/renaming.h"
#include "nn/checkpoint/source.h"

static const stored_tensor *follow(const gt_weights *weights, const gt_weight_rule *rule,
                                   const char *name) {
  char *stored_name = rename_by(rule->name, rule->stored, name);
  const stored_tensor *found = weights_find(weights, stored_name);
  free(stored_name);
  return found;
}

static int64_t order_at(const gt_dims *order, int i) {
  return order->dims[i] < 0 ? order->dims[i] + order->ndim : order->dims[i];
}

static bool is_permutation(const gt_dims *order) {
  bool taken[GT_MAX_DIMS] = {0};
  if (order->ndim < 0 || order->ndim > GT_MAX_DIMS)
    return false;
  for (int i = 0; i < order->ndim; i++) {
    int64_t dim = order_at(order, i);
    if (dim < 0 || dim >= order->ndim || taken[dim])
      return false;
    taken[dim] = true;
  }
  return true;
}

bool rules_check(const char *caller, const gt_weight_rule *rules, int count) {
  if (count < 0 || (count > 0 && !rules))
    return gt_fail("%s: the list of %d rules is not valid", caller, count);
  for (int i = 0; i < count; i++) {
    const gt_weight_rule *rule = &rules[i];
    if (!rule->name || !rule->stored)
      return gt_fail("%s: rule %d needs both a name and a stored name", caller, i);
    if (count_stars(rule->name) > MOST_STARS || count_stars(rule->stored) > count_stars(rule->name))
      return gt_fail("%s: \"%s\" may have %d stars at most, and \"%s\" no more than it has", caller,
                     rule->name, MOST_STARS, rule->stored);
    if (!shape_check(caller, &rule->view))
      return false;
    if (!is_permutation(&rule->order) ||
        (rule->view.ndim && rule->order.ndim && rule->view.ndim != rule->order.ndim))
      return gt_fail("%s: the order of the rule for \"%s\" must list each dimension once", caller,
                     rule->name);
  }
  return true;
}

/* Whether merging runs of `fine`'s dimensions gives `coarse`. Sets where each run begins. */
static bool merges_into(const gt_shape *fine, const gt_shape *coarse, int *first) {
  int next = 0;
  for (int d = 0; d < coarse->ndim; d++) {
    int64_t size = 1;
    first[d] = next;
    while (size != coarse->dims[d] && next < fine->ndim)
      size *= fine->dims[next++];
    if (size != coarse->dims[d])
      return false;
  }
  first[coarse->ndim] = next;
  return shape_span(fine, next, fine->ndim) == 1;
}

static bool arrange(const gt_weight_rule *rule, const gt_shape *shape, source *s) {
  s->view = rule->view.ndim ? rule->view : s->stored->shape;
  if (rule->order.ndim && rule->order.ndim != s->view.ndim)
    return false;
  gt_shape ordered = s->view;
  for (int i = 0; i < s->view.ndim; i++) {
    s->order[i] = rule->order.ndim ? (int)order_at(&rule->order, i) : i;
    ordered.dims[i] = s->view.dims[s->order[i]];
  }
  if (rule->view.ndim)
    return merges_into(&s->view, &s->stored->shape, s->first) &&
           merges_into(&ordered, shape, s->first);
  for (int d = 0; d <= shape->ndim; d++)
    s->first[d] = d;
  return shape_equal(&ordered, shape);
}

bool source_find(const gt_weights *weights, const gt_weight_rule *rules, int rule_count,
                 const char *name, const gt_shape *shape, source *found) {
  for (int i = 0; i < rule_count; i++) {
    *found = (source){.stored = follow(weights, &rules[i], name)};
    if (found->stored)
      return arrange(&rules[i], shape, found);
  }
  *found = (source){.stored = weights_find(weights, name)};
  return found->stored && arrange(&(gt_weight_rule){0}, shape, found);
}
