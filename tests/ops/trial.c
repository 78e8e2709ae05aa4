#include "tests/ops/trial.h"

#include "engine/handle.h"
#include "runtime/error.h"
#include "tests/support/testing.h"

#include <stdio.h>

enum { RANDOM_SEED = 1234, MOST_RANKS = 16 };

setting setting_one_rank(gt_device device) {
  setting s = {0};
  for (int i = 0; i < MOST_OPERANDS; i++)
    s.layouts[i] = GT_ON(gt_placement_create(device, GT_SHAPE(1), NULL), GT_B);
  return s;
}

int sbp_choices(const gt_shape *shape, gt_dtype dtype) {
  return (int)shape->ndim + (dtype == GT_BOOL ? 1 : 2);
}

gt_sbp sbp_choice(const gt_shape *shape, int choice) {
  if (choice == 0)
    return GT_B;
  return choice > shape->ndim ? GT_P : GT_S(choice - 1);
}

/* Takes one digit, in base `choices`, from a seed. */
static int take(uint64_t *seed, int choices) {
  int digit = (int)(*seed % (uint64_t)choices);
  *seed /= (uint64_t)choices;
  return digit;
}

static gt_layout choose_layout(gt_shape shape, gt_dtype dtype, gt_placement placement,
                               uint64_t seed) {
  gt_layout layout = gt_layout_broadcast(placement);
  for (int axis = 0; !placement->local && axis < placement_axes(placement); axis++)
    layout.sbp[axis] = sbp_choice(&shape, take(&seed, sbp_choices(&shape, dtype)));
  return layout;
}

gt_layout layout_from_seed(gt_tensor t, gt_placement placement, uint64_t seed) {
  return choose_layout(gt_shape_of(t), gt_dtype_of(t), placement, seed);
}

gt_placement placement_from_seed(gt_device device, uint64_t seed) {
  int world = (int)min64(gt_world_size(), MOST_RANKS);
  static const int axes[] = {1, 2, 2, 2, 3, 3, 3, 4};
  gt_shape mesh = {.ndim = axes[take(&seed, COUNT_OF(axes))]};
  int room = world;
  for (int axis = 0; axis < mesh.ndim; axis++) {
    int most = (int)max64(axis + 1 < mesh.ndim ? room / 2 : room, 1);
    mesh.dims[axis] = most == 1 || take(&seed, 8) == 0 ? 1 : 2 + take(&seed, most - 1);
    room /= (int)mesh.dims[axis];
  }
  /* A few orders are enough, and each new group of ranks costs a communicator. */
  int ranks[MOST_RANKS];
  int first = take(&seed, 2) * (world / 2);
  bool swapped = take(&seed, 2) && world > 2;
  for (int i = 0; i < world; i++)
    ranks[i] = (first + (swapped && i > 0 ? world - i : i)) % world;
  return gt_placement_create(device, mesh, ranks);
}

setting setting_draw(const problem *p, gt_placement placement) {
  setting s = {.seed = test_random()};
  s.accumulates = test_between(0, 3) == 0;
  for (int i = 0; i < p->count; i++) {
    const host_tensor *t = &p->operands[i];
    s.layouts[i] = choose_layout(t->shape, t->dtype, placement, test_random());
    if (p->never_partial)
      s.layouts[i] = layout_replace(s.layouts[i], GT_P, GT_B);
    s.strided |= (unsigned)(test_between(0, 2) == 0) << i;
    s.frozen |= (unsigned)(p->count > 1 && test_between(0, 7) == 0) << i;
    s.parameters |= (unsigned)(test_between(0, 2) == 0) << i;
    s.gathered |= s.parameters & (unsigned)test_between(0, 1) << i;
    s.activations |= (unsigned)(test_between(0, 2) == 0) << i;
  }
  return s;
}

static gt_tensor place_weights(gt_tensor result, int number, gt_layout layout, bool strided) {
  host_tensor weights = {.dtype = gt_dtype_of(result), .shape = gt_shape_of(result)};
  host_fill_weights(&weights, number);
  return host_place(&weights, layout, strided);
}

/* Several results are joined in one loss, so that their op gets all its gradients at once. */
static void run_backward(const gt_tensor *results, uint64_t seed, bool more_follow) {
  gt_backward_options *options =
      GT_OPTIONS(gt_backward_options, .more_follow = more_follow, .keep_graph = more_follow);
  int count = 0;
  for (int r = 0; r < MOST_RESULTS; r++)
    count += !gt_is_null(results[r]) && gt_requires_grad(results[r]);
  gt_tensor loss = gt_scalar(0);
  for (int r = 0; r < MOST_RESULTS; r++) {
    if (gt_is_null(results[r]) || !gt_requires_grad(results[r]))
      continue;
    bool strided = take(&seed, 2);
    gt_layout layout = layout_from_seed(results[r], gt_layout_of(results[r]).placement, seed);
    gt_tensor weights = place_weights(results[r], r, layout, strided);
    if (count == 1)
      options->gradient = weights;
    loss = count == 1 ? results[r]
                      : gt_add(loss, gt_sum(gt_mul(results[r], weights), GT_ALL_DIMS, false));
  }
  if (count > 0)
    gt_backward_with(loss, options);
}

static void read_gradient(gt_tensor leaf, int passes, host_tensor *to, label *flaw) {
  gt_tensor gradient = gt_grad(leaf);
  if (gt_is_null(gradient)) {
    to->dtype = gt_dtype_of(leaf);
    to->shape = gt_shape_of(leaf);
    memset(to->values, 0, (size_t)shape_count(&to->shape) * sizeof(double));
    return;
  }
  gt_layout wanted = layout_replace(gt_layout_of(leaf), GT_P, GT_B);
  gt_layout got = gt_layout_of(gradient);
  if (!layout_equal(&got, &wanted) || gt_dtype_of(gradient) != gt_dtype_of(leaf))
    label_append(flaw, "a gradient is %s %s", gt_dtype_name(gt_dtype_of(gradient)),
                 layout_text(&got).text);
  host_read(to, gradient);
  for (int64_t i = 0; i < shape_count(&to->shape); i++)
    to->values[i] /= passes;
}

static void take_error(label *to) {
  if (gt_error())
    label_append(to, "%s", gt_error());
  gt_clear_error();
}

static gt_tensor run_for_one_result(const gt_tensor *in, void *context) {
  const problem *p = context;
  gt_tensor operands[MOST_OPERANDS] = {0};
  gt_tensor more[MOST_RESULTS - 1];
  memcpy(operands, in, (size_t)p->count * sizeof *in);
  return p->source->run(p->source->id, operands, more);
}

static void run_forward(const problem *p, const setting *s, gt_tensor *in, gt_tensor *results) {
  gt_manual_seed(RANDOM_SEED);
  if (p->variant.autocast)
    gt_autocast_begin(gt_placement_device(s->layouts[0].placement), p->variant.autocast);
  results[0] = s->recomputes ? gt_recompute(run_for_one_result, in, p->count, (void *)p)
                             : p->source->run(p->source->id, in, results + 1);
  if (p->variant.autocast)
    gt_autocast_end();
}

/* As gt_model_shard would, which takes only a model's f32 parameters. */
static void gather_for_use(tensor *parameter) {
  const gt_layout stored = parameter->value.layout;
  int axis = placement_axes(stored.placement) - 1;
  while (axis >= 0 && !sbp_is_split(stored.sbp[axis]))
    axis--;
  gt_layout without_partial = layout_replace(stored, GT_P, GT_B);
  if (axis < 0 || axis_size(stored.placement, axis) == 1 ||
      !layout_equal(&stored, &without_partial))
    return;
  parameter->parameter.sharding = checked_calloc(1, sizeof(sharding));
  *parameter->parameter.sharding = (sharding){.used = stored, .state = stored, .gradient = stored};
  parameter->parameter.sharding->used.sbp[axis] = GT_B;
}

void trial_run(const problem *p, const setting *s, outcome *result) {
  if (case_focus() && gt_rank() == 0)
    trial_print(p, s, "starts");
  result->error.text[0] = result->flaw.text[0] = 0;
  gt_scope scope = gt_scope_begin();
  unsigned wanted = p->differentiable & ~s->frozen;
  gt_tensor leaves[MOST_OPERANDS] = {0};
  gt_tensor in[MOST_OPERANDS] = {0};
  for (int i = 0; i < p->count; i++) {
    in[i] = leaves[i] = host_place(&p->operands[i], s->layouts[i], s->strided >> i & 1U);
    if (!(wanted >> i & 1U))
      continue;
    if (s->parameters >> i & 1U)
      in[i] = leaves[i] = gt_parameter(leaves[i]);
    if (s->gathered >> i & 1U)
      gather_for_use(handle_peek(leaves[i]));
    gt_set_requires_grad(leaves[i], true);
    if (s->activations >> i & 1U)
      in[i] = gt_cast(leaves[i], p->operands[i].dtype);
  }
  take_error(&result->flaw);

  gt_tensor results[MOST_RESULTS] = {0};
  run_forward(p, s, in, results);
  take_error(&result->error);

  if (!*result->error.text) {
    if (s->accumulates)
      run_backward(results, ~s->seed, true);
    run_backward(results, s->seed, false);
    for (int r = 0; r < MOST_RESULTS; r++)
      host_read(&result->results[r], results[r]);
    for (int i = 0; i < MOST_OPERANDS; i++) {
      result->gradients[i].dtype = GT_DTYPE_DEFAULT;
      if (wanted >> i & 1U)
        read_gradient(leaves[i], 1 + s->accumulates, &result->gradients[i], &result->flaw);
    }
    take_error(&result->flaw);
  }
  gt_scope_end(scope);
}

void trial_print(const problem *p, const setting *s, const char *remark) {
  label operands = {""};
  for (int i = 0; i < p->count; i++)
    label_append(&operands, "%c %s %s %s%s%s%s%s%s; ", 'a' + i,
                 shape_text(&p->operands[i].shape).text, gt_dtype_name(p->operands[i].dtype),
                 sbp_text(&s->layouts[i]).text, s->strided >> i & 1U ? " strided" : "",
                 s->frozen >> i & 1U ? " frozen" : "", s->parameters >> i & 1U ? " parameter" : "",
                 s->gathered >> i & 1U ? " gathered" : "",
                 s->activations >> i & 1U ? " activation" : "");
  fprintf(stderr, "rank %d, case %d: %s\n    %son %s, autocast %s%s%s%s\n    %s\n", gt_rank(),
          p->source->id, p->source->text, operands.text,
          placement_text(s->layouts[0].placement).text,
          p->variant.autocast ? gt_dtype_name(p->variant.autocast) : "off",
          s->accumulates ? ", accumulating" : "", s->recomputes ? ", recomputing" : "",
          p->has_specials ? ", with special values" : "", remark);
}
