/* A leaf's gradient: added up while it is still a partial sum, and reduced once. */
#include "engine/autograd/gradient.h"
#include "engine/graph/step_log.h"
#include "engine/parameter/layouts.h"
#include "fusion/fusion.h"
#include "gestalt/autograd.h"
#include "runtime/error.h"
#include "sbp/transfer.h"

/* The gradients that are being scattered, oldest first. Each is still whole, so they are few. One
 * that takes two hops has half of its time for each. */
enum { MOST_SCATTERS = 4, RELAYED_AFTER = MOST_SCATTERS / 2 };
static struct {
  transfer transfer;
  tensor *leaf;
  bool final;
} scatters[MOST_SCATTERS];
static unsigned scatters_begun, scatters_ended;

/* The gradient of a norm's weight comes from the kernel that gives the gradient of its input, and
 * that kernel gains by waiting for what follows. So a vector's reduction waits for the next
 * matrix's. */
enum { MOST_HELD_BACK = 4, MOST_HELD_ELEMENTS = 1 << 16 };
static struct {
  tensor *leaves[MOST_HELD_BACK];
  int count;
  bool final;
} held_back;

static bool ends_in_shards(const tensor *leaf) {
  gt_layout home = tensor_gradient_layout(leaf);
  return leaf->parameter.sharding && !layout_equal(&home, &leaf->parameter.sharding->used);
}

/* Whether each pass's sum is scattered. Under ZeRO 1 that is so only once a final pass has been. */
static bool is_scattered(const tensor *leaf) {
  const sharding *layouts = leaf->parameter.sharding;
  if (!layouts)
    return false;
  return !layout_equal(&layouts->gradient, &layouts->used) ||
         (leaf->autograd.gradient && ends_in_shards(leaf) &&
          layout_equal(&leaf->autograd.gradient->value.layout, &layouts->state));
}

tensor **leaf_gradient_so_far(tensor *leaf) {
  return is_scattered(leaf) ? &leaf->parameter.sharding->partial : &leaf->autograd.gradient;
}

static bool add_in_layout(tensor **sum, tensor *term, const tensor *leaf, const gt_layout *layout,
                          const char *op_name) {
  tensor_record owner = {leaf->value.shape, leaf->value.local.dtype, true, *layout};
  if (!gradient_settle(&term, &owner, owner.dtype, op_name)) {
    tensor_release(term);
    return false;
  }
  if (!gradient_add(sum, term, &owner, op_name))
    return false;
  global *value = gradient_unshare(sum);
  (*sum)->parameter.is_parameter = false;
  return global_is_exclusive(value) || global_copy_lazily(value, owner.dtype, ROW_MAJOR);
}

bool leaf_add_gradient(tensor *leaf, tensor *term, const char *op_name) {
  tensor *before = leaf->autograd.gradient;
  if (before && before->autograd.is_gradient && before->references > 1)
    before->autograd.is_superseded = true;
  if (step_note_gradient("gt_backward", leaf, true))
    return add_in_layout(leaf_gradient_so_far(leaf), term, leaf, tensor_layout(leaf), op_name);
  tensor_release(term);
  return false;
}

static bool end_oldest_scatter(void) {
  unsigned slot = scatters_ended++ % MOST_SCATTERS;
  tensor *leaf = scatters[slot].leaf;
  global shard;
  bool done = transfer_finish(&scatters[slot].transfer, &shard) &&
              add_in_layout(&leaf->autograd.gradient, tensor_create(&shard), leaf, &shard.layout,
                            "backward");
  const gt_layout home = tensor_gradient_layout(leaf);
  if (done && scatters[slot].final && !leaf->parameter.is_loan &&
      layout_has(&leaf->autograd.gradient->value.layout, GT_P))
    done = global_rebox_in_bucket(gradient_unshare(&leaf->autograd.gradient), &home,
                                  &(boxing_cause){"backward", "a sharded gradient", true});
  tensor_release(leaf);
  return done;
}

/* Along an axis where ZeRO replicates, the shards stay partial sums until the final pass. */
static gt_layout scatter_target(const tensor *leaf) {
  const sharding *layouts = leaf->parameter.sharding;
  gt_layout target = tensor_gradient_layout(leaf);
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (target.sbp[axis] == GT_B && layouts->partial->value.layout.sbp[axis] == GT_P)
      target.sbp[axis] = GT_P;
  return target;
}

static bool begin_scatter(tensor *leaf, bool final) {
  sharding *layouts = leaf->parameter.sharding;
  if (!layouts->partial)
    return true;
  bool done = scatters_begun - scatters_ended < MOST_SCATTERS || end_oldest_scatter();
  if (scatters_begun - scatters_ended >= RELAYED_AFTER)
    transfer_relay(&scatters[(scatters_begun - RELAYED_AFTER) % MOST_SCATTERS].transfer);
  unsigned slot = scatters_begun++ % MOST_SCATTERS;
  const gt_layout target = scatter_target(leaf);
  scatters[slot].leaf = tensor_retain(leaf);
  /* ZeRO 1 tells a scattered gradient by its layout, which must therefore be the state's. */
  scatters[slot].final = final || layout_equal(&layouts->gradient, &layouts->used);
  transfer_begin(&scatters[slot].transfer, &layouts->partial->value, &target, NULL,
                 &(boxing_cause){"backward", "a sharded gradient", true, .joins_axes = true,
                                 .in_background = true, .term_dtype = layouts->term_dtype});
  transfers_post(&scatters[slot].transfer, 1);
  tensor_release(layouts->partial);
  layouts->partial = NULL;
  return done;
}

static bool end_scatters(void) {
  bool done = true;
  for (unsigned i = scatters_ended; i != scatters_begun; i++)
    transfer_relay(&scatters[i % MOST_SCATTERS].transfer);
  while (scatters_ended != scatters_begun)
    done &= end_oldest_scatter();
  return done;
}

/* A loan's gradient comes home as the partial sum that it is, to be reduced with the lender's, or
 * as shards if it has been scattered. */
static bool collect_loan(tensor *leaf, tensor *loan) {
  const bool in_shards = is_scattered(loan);
  if (!step_note_gradient("gt_backward", loan, true) || (in_shards && !end_scatters()))
    return false;
  if (!loan->autograd.gradient)
    return true;
  global value = global_share(&loan->autograd.gradient->value);
  gt_layout home = in_shards ? tensor_gradient_layout(leaf) : *tensor_layout(leaf);
  tensor_release(loan->autograd.gradient);
  loan->autograd.gradient = NULL;
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (home.sbp[axis] == GT_B && value.layout.sbp[axis] == GT_P)
      home.sbp[axis] = GT_P;
  if (!global_rebox(&value, &home, &(boxing_cause){"backward", "a tied gradient", true})) {
    global_release(&value);
    return false;
  }
  return in_shards ? add_in_layout(&leaf->autograd.gradient, tensor_create(&value), leaf, &home,
                                   "backward")
                   : leaf_add_gradient(leaf, tensor_create(&value), "backward");
}

static bool collect_loans(tensor *leaf) {
  for (tensor *loan = leaf->parameter.loans; loan; loan = loan->parameter.next_loan)
    if (!collect_loan(leaf, loan))
      return false;
  return true;
}

static bool reduce(tensor *leaf, bool final) {
  if (final && !collect_loans(leaf))
    return false;
  tensor *so_far = *leaf_gradient_so_far(leaf);
  if (so_far && !global_compute(&so_far->value))
    return false;
  if (is_scattered(leaf))
    return begin_scatter(leaf, final);
  gt_layout home = tensor_gradient_layout(leaf);
  if (!final || leaf->parameter.is_loan || !leaf->autograd.gradient ||
      layout_equal(&leaf->autograd.gradient->value.layout, &home))
    return true;
  if (ends_in_shards(leaf)) {
    leaf->parameter.sharding->partial = leaf->autograd.gradient;
    leaf->autograd.gradient = NULL;
    return begin_scatter(leaf, true);
  }
  return global_rebox_in_bucket(gradient_unshare(&leaf->autograd.gradient), &home,
                                &(boxing_cause){"backward", "a leaf's gradient", false});
}

static bool reduce_held_back(void) {
  bool done = true;
  for (int i = 0; i < held_back.count; i++) {
    done = done && reduce(held_back.leaves[i], held_back.final);
    tensor_release(held_back.leaves[i]);
  }
  held_back.count = 0;
  return done;
}

bool leaf_reduce_gradient(tensor *leaf, bool final) {
  if (!fusion.on || leaf->value.shape.ndim > 1 ||
      shape_count(&leaf->value.shape) > MOST_HELD_ELEMENTS)
    return reduce(leaf, final) && reduce_held_back();
  const bool done = held_back.count < MOST_HELD_BACK || reduce_held_back();
  held_back.leaves[held_back.count++] = tensor_retain(leaf);
  held_back.final = final;
  return done;
}

bool reductions_finish(void) {
  bool done = reduce_held_back();
  done &= end_scatters();
  boxing_buckets_finish();
  return done;
}

/* gt_grad leaves a scattered gradient whole, so that its handle and the optimiser share one value.
 */
static bool is_finished(const tensor *leaf, const gt_layout *home) {
  const gt_layout *layout = &leaf->autograd.gradient->value.layout;
  return layout_equal(layout, home) ||
         (leaf->parameter.sharding && layout_equal(layout, &leaf->value.layout));
}

/* A hook may look at a gradient that is on its way. */
static bool await_reductions(const tensor *leaf) {
  return !backward_under_way || leaf->value.layout.placement->local || reductions_finish();
}

bool leaf_gradient(const char *caller, tensor *leaf, tensor **gradient) {
  gt_layout home = tensor_gradient_layout(leaf);
  *gradient = NULL;
  if (!await_reductions(leaf) || !step_note_gradient(caller, leaf, true) || !collect_loans(leaf) ||
      (is_scattered(leaf) && !(begin_scatter(leaf, true) && reductions_finish())))
    return false;
  if (leaf->autograd.gradient && !is_finished(leaf, &home) &&
      !global_rebox(gradient_unshare(&leaf->autograd.gradient), &home,
                    &(boxing_cause){caller, "gradient", false}))
    return false;
  *gradient = leaf->autograd.gradient;
  return true;
}

void leaf_drop_gradient(tensor *leaf) {
  await_reductions(leaf);
  tensor **so_far = leaf_gradient_so_far(leaf);
  step_note_gradient("gt_zero_grad", leaf, false);
  tensor_release(*so_far);
  *so_far = NULL;
  tensor_release(leaf->autograd.gradient);
  leaf->autograd.gradient = NULL;
  for (tensor *loan = leaf->parameter.loans; loan; loan = loan->parameter.next_loan)
    leaf_drop_gradient(loan);
}

gt_tensor gt_grad(gt_tensor leaf) {
  tensor *t = handle_resolve("gt_grad", leaf);
  tensor *gradient = NULL;
  const bool keeps_none = t && t->autograd.node && !t->autograd.retains_gradient;
  if (keeps_none)
    gt_fail("gt_grad: %s is the result of an op, and only leaves keep gradients. Call "
            "gt_retain_grad before the backward pass",
            global_text(&t->value).text);
  if (!t || keeps_none || !leaf_gradient("gt_grad", t, &gradient))
    return FAILED;
  if (!gradient)
    return GT_NONE;
  if (gradient->value.memory->replayed &&
      !global_copy(gradient_unshare(&t->autograd.gradient), t->value.local.dtype))
    return FAILED;
  tensor_record owner = {t->value.shape, t->value.local.dtype, false, t->value.layout};
  if (!gradient_settle(&t->autograd.gradient, &owner, owner.dtype, "gt_grad"))
    return FAILED;
  t->autograd.gradient->autograd.is_gradient = true;
  return handle_create(tensor_retain(t->autograd.gradient));
}

bool gt_zero_grad(gt_tensor leaf) {
  tensor *t = handle_resolve("gt_zero_grad", leaf);
  if (t)
    leaf_drop_gradient(t);
  return t != NULL;
}

bool gt_set_grad(gt_tensor leaf, gt_tensor gradient) {
  tensor *t = handle_resolve("gt_set_grad", leaf);
  const tensor *given = t ? handle_use("gt_set_grad", gradient) : NULL;
  if (!given || !gradient_fits("gt_set_grad", given, &t->value.shape, t->value.layout.placement))
    return false;
  if (!t->autograd.is_leaf)
    return gt_fail("gt_set_grad: %s is not a leaf that needs a gradient",
                   global_text(&t->value).text);
  const global value = global_share(&given->value);
  leaf_drop_gradient(t);
  return leaf_add_gradient(t, tensor_create(&value), "gt_set_grad");
}
