/* One mesh axis at a time, the candidates are: splitting a factor on which something is already
 * split, passing P through a linear group whose inputs are all P, and all-B. The best leaves pinned
 * splits alone, then moves the fewest bytes, then does the least local work, then comes first.
 * Fewest bytes alone would not do: making a P costs nothing now and much later.
 * Where all-B would gather an input, an op that can be realigned splits its output instead.
 * An op that can route rows is solved again with two factors split at once, and bytes decide. */
#include "sbp/signature.h"

#include "sbp/boxing_plan.h"

__extension__ typedef __int128 wide_integer;

typedef struct candidate {
  factor split; /* or 0 */
  gt_sbp in[MOST_INPUTS], out[MOST_OUTPUTS];
  int pins_moved;
  double bytes;
} candidate;

typedef struct solver {
  const layout_rule *rule;
  gt_placement placement;
  int axis;
  unsigned present;               /* a bit for each input that is there */
  factor split[GT_MAX_MESH_AXES]; /* what each axis so far splits */
  signature chosen;
  candidate best;
  bool found;
  bool routes;
  double bytes; /* to box the inputs, along the axes so far */
} solver;

static int dim_with(const rule_operand *operand, factor f) {
  for (int d = 0; operand->dtype && f && d < operand->shape.ndim; d++)
    if (operand->factors[d] == f)
      return d;
  return -1;
}

/* Whether lengths a and b, cut by the axes from `axis` on that split f, end at equal fractions. */
static bool cuts_agree(const solver *s, factor f, int axis, int64_t a, int64_t b) {
  if (a == b || axis > s->axis)
    return true;
  if (axis < s->axis && s->split[axis] != f)
    return cuts_agree(s, f, axis + 1, a, b);
  int parts = axis_size(s->placement, axis);
  for (int i = 0; i < parts; i++) {
    int64_t offset = 0;
    int64_t piece_a = a;
    int64_t piece_b = b;
    cut_evenly(&offset, &piece_a, parts, i);
    cut_evenly(&offset, &piece_b, parts, i);
    if ((wide_integer)piece_a * b != (wide_integer)piece_b * a ||
        !cuts_agree(s, f, axis + 1, piece_a, piece_b))
      return false;
  }
  return true;
}

static bool can_split(const solver *s, factor f) {
  const layout_rule *rule = s->rule;
  int64_t size = rule->united == f ? rule->units : -1;
  for (int i = 0; i < rule->input_count + rule->output_count; i++) {
    const rule_operand *operand =
        i < rule->input_count ? &rule->in[i] : &rule->out[i - rule->input_count];
    int d = dim_with(operand, f);
    if (d < 0 || operand->per_shard >> d & 1U)
      continue;
    int64_t own = operand->shape.dims[d];
    if (size >= 0 && ((size == 0) != (own == 0) || !cuts_agree(s, f, 0, size, own)))
      return false;
    size = own;
  }
  return true;
}

/* The bytes of an input's part, with the other axes as chosen or, if still to come, as they are. */
static double part_bytes(const solver *s, int input) {
  const rule_operand *in = &s->rule->in[input];
  double bytes = (double)shape_count(&in->shape) * (double)gt_dtype_size(in->dtype);
  for (int axis = 0; axis < placement_axes(s->placement); axis++) {
    gt_sbp sbp = axis < s->axis ? s->chosen.in[input].sbp[axis] : in->layout.sbp[axis];
    if (axis != s->axis && sbp_is_split(sbp))
      bytes /= axis_size(s->placement, axis);
  }
  return bytes;
}

static bool is_better(const candidate *a, const candidate *b) {
  if (a->pins_moved != b->pins_moved)
    return a->pins_moved < b->pins_moved;
  if (a->bytes != b->bytes)
    return a->bytes < b->bytes;
  return a->split && !b->split;
}

static int dim_with_either(const rule_operand *operand, factor f, factor other) {
  const int d = dim_with(operand, f);
  return d >= 0 ? d : dim_with(operand, other);
}

/* Weighs the candidate that splits `f`, and `routed` too unless that is 0, with P for the inputs in
 * `partial`. */
static void consider(solver *s, factor f, factor routed, unsigned partial) {
  const layout_rule *rule = s->rule;
  candidate c = {.split = f};
  unsigned not_whole = 0;
  for (int i = 0; i < rule->input_count; i++) {
    if (!(s->present >> i & 1U))
      continue;
    int d = dim_with_either(&rule->in[i], f, routed);
    gt_sbp now = rule->in[i].layout.sbp[s->axis];
    c.in[i] = d >= 0 ? GT_S(d) : partial >> i & 1U ? GT_P : GT_B;
    if (c.in[i] == GT_P && (rule->in[i].dtype == GT_BOOL || (!f && rule->in[i].reduce_partial)))
      return;
    not_whole |= (unsigned)(c.in[i] != GT_B) << i;
    c.pins_moved += rule->in[i].pinned && sbp_is_split(now) && c.in[i] != now;
    c.bytes += part_bytes(s, i) * boxing_share_sent(now, c.in[i], axis_size(s->placement, s->axis));
  }
  for (int o = 0; o < rule->output_count; o++) {
    int d = dim_with_either(&rule->out[o], f, routed);
    c.out[o] = d >= 0 ? GT_S(d) : not_whole & ~rule->out[o].ignores ? GT_P : GT_B;
    if (c.out[o] == GT_P && rule->out[o].dtype == GT_BOOL)
      return;
  }
  if (!s->found || is_better(&c, &s->best))
    s->best = c;
  s->found = true;
}

/* If the split makes the first output P, what is added to a split input must be counted once. */
static void consider_split(solver *s, const rule_operand *operand, gt_sbp sbp) {
  const layout_rule *rule = s->rule;
  factor f = sbp_is_split(sbp) ? operand->factors[sbp_dim(sbp)] : 0;
  if (!f || !can_split(s, f))
    return;
  unsigned split = 0;
  unsigned partial = 0;
  for (int i = 0; i < rule->input_count; i++)
    split |= (unsigned)(dim_with(&rule->in[i], f) >= 0) << i;
  for (int g = 0; dim_with(&rule->out[0], f) < 0 && g < MOST_LINEAR_GROUPS; g++)
    if (rule->linear[g] & split)
      partial |= rule->linear[g];
  consider(s, f, 0, partial);
}

static void choose_axis(solver *s) {
  const layout_rule *rule = s->rule;
  unsigned partial = 0;
  s->found = false;
  for (int i = 0; i < rule->input_count; i++) {
    if (!(s->present >> i & 1U))
      continue;
    consider_split(s, &rule->in[i], rule->in[i].layout.sbp[s->axis]);
    partial |= (unsigned)(rule->in[i].layout.sbp[s->axis] == GT_P) << i;
  }
  if (rule->preferred.placement)
    consider_split(s, &rule->out[0], rule->preferred.sbp[s->axis]);
  for (int g = 0; g < MOST_LINEAR_GROUPS; g++) {
    unsigned members = rule->linear[g] & s->present;
    if (members && (members & partial) == members)
      consider(s, 0, 0, members);
  }
  consider(s, 0, 0, 0);
}

/* If the axis splits the owner, and the tokens in some other input, both stay split. */
static bool route_axis(solver *s) {
  const layout_rule *rule = s->rule;
  const rule_operand *owner = &rule->in[rule->owner];
  s->found = false;
  if (!s->routes || axis_size(s->placement, s->axis) == 1 || !owner->factors[0] ||
      owner->layout.sbp[s->axis] != GT_S(0))
    return false;
  for (int i = 0; i < rule->input_count; i++) {
    const gt_sbp sbp = rule->in[i].layout.sbp[s->axis];
    const factor f = sbp_is_split(sbp) ? rule->in[i].factors[sbp_dim(sbp)] : 0;
    if (dim_with(&rule->in[rule->keys], f) >= 0 && dim_with(&rule->out[0], f) >= 0)
      consider(s, f, owner->factors[0], 0);
  }
  s->chosen.routed_axes |= (unsigned)s->found << s->axis;
  return s->found;
}

/* The inputs keep their splits. */
static void realign_axis(solver *s) {
  const layout_rule *rule = s->rule;
  if (s->best.out[0] != GT_B || axis_size(s->placement, s->axis) == 1)
    return;
  for (int i = 0; i < rule->input_count; i++) {
    const gt_sbp now = rule->in[i].layout.sbp[s->axis];
    if (!(s->present >> i & 1U) || !sbp_is_split(now) || !rule->realigned[sbp_dim(now)])
      continue;
    s->best.in[i] = now;
    s->best.out[0] = rule->realigned[sbp_dim(now)];
    s->chosen.realigns = true;
  }
}

static solver solve(const layout_rule *rule, gt_placement placement, bool routes) {
  solver s = {.rule = rule, .placement = placement, .routes = routes};
  for (int i = 0; i < rule->input_count; i++) {
    if (rule->in[i].dtype)
      s.present |= 1U << i;
    s.chosen.in[i].placement = placement;
  }
  for (int o = 0; o < rule->output_count; o++)
    s.chosen.out[o].placement = placement;
  for (s.axis = 0; s.axis < placement_axes(placement); s.axis++) {
    if (!route_axis(&s))
      choose_axis(&s);
    realign_axis(&s);
    s.bytes += s.best.bytes;
    s.split[s.axis] = s.best.split;
    for (int i = 0; i < rule->input_count; i++)
      s.chosen.in[i].sbp[s.axis] = s.best.in[i];
    for (int o = 0; o < rule->output_count; o++)
      s.chosen.out[o].sbp[s.axis] = s.best.out[o];
  }
  return s;
}

static double shard_bytes(const rule_operand *operand, const gt_layout *layout) {
  double bytes = (double)shape_count(&operand->shape) * (double)gt_dtype_size(operand->dtype);
  for (int d = 0; d < operand->shape.ndim; d++)
    bytes /= (double)layout_shards(layout, d);
  return bytes;
}

static double ranks_along(gt_placement placement, unsigned axes) {
  double ranks = 1;
  for (int axis = 0; axis < placement_axes(placement); axis++)
    ranks *= axes >> axis & 1U ? axis_size(placement, axis) : 1;
  return ranks;
}

/* With keys that are spread evenly. What a token has once travels once for each of its keys. */
static double routed_bytes(const layout_rule *rule, const signature *chosen, double ranks) {
  const rule_operand *keys = &rule->in[rule->keys];
  double copies = 1;
  for (int d = 0; d < keys->shape.ndim; d++)
    if (dim_with(&rule->out[0], keys->factors[d]) < 0)
      copies *= (double)keys->shape.dims[d];
  double bytes = copies * shard_bytes(&rule->out[0], &chosen->out[0]);
  for (int i = 0; i < rule->input_count; i++) {
    const rule_operand *in = &rule->in[i];
    if (in->dtype && dim_with(in, rule->in[rule->owner].factors[0]) < 0)
      bytes +=
          shard_bytes(in, &chosen->in[i]) * (shape_equal(&in->shape, &keys->shape) ? 1 : copies);
  }
  return (bytes / ranks + (double)sizeof(int64_t)) * (ranks - 1);
}

signature signature_choose(const layout_rule *rule, gt_placement placement) {
  const solver plain = solve(rule, placement, false);
  if (rule->keys == rule->owner)
    return plain.chosen;
  const solver routed = solve(rule, placement, true);
  const unsigned axes = routed.chosen.routed_axes;
  const gt_layout *out = &plain.chosen.out[0];
  unsigned partial = 0;
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    partial |= (unsigned)(out->sbp[axis] == GT_P) << axis;
  const double scattered =
      shard_bytes(&rule->out[0], out) * (1 - 1 / ranks_along(placement, axes & partial));
  const double sent = routed_bytes(rule, &routed.chosen, ranks_along(placement, axes));
  /* Routing waits for the device, which is not worth it for a near tie. */
  const bool pays = axes && routed.bytes + sent < 0.9 * (plain.bytes + scattered);
  return pays ? routed.chosen : plain.chosen;
}
