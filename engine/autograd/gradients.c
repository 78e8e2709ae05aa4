/* The calls that start a backward pass. */
#include "autocast/autocast.h"
#include "engine/autograd/gradient.h"
#include "engine/autograd/pass.h"
#include "engine/autograd/recompute.h"
#include "engine/autograd/watch.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "runtime/options.h"

/* A hook or a program's own gradient may start a pass inside the one that called it. */
enum { MOST_NESTED = 8 };
static backward_pass passes[MOST_NESTED];
static int depth;
static uint64_t passes_begun;

static tensor *seed_gradient(const char *caller, const tensor *root, gt_tensor given) {
  const global *value = &root->value;
  global seed;
  if (!handle_is_none(given)) {
    const tensor *t = handle_use(caller, given);
    if (!t || !gradient_fits(caller, t, &value->shape, value->layout.placement))
      return NULL;
    seed = global_share(&t->value);
    return tensor_create(&seed);
  }
  if (shape_count(&value->shape) != 1) {
    gt_fail("%s: %s is not a single element. Reduce it, or give the gradient option", caller,
            global_text(value).text);
    return NULL;
  }
  gt_layout layout = gradient_layout(&value->layout);
  if (!global_create(&seed, &value->shape, value->local.dtype, &layout))
    return NULL;
  launch_fill("backward", &seed.local, 1);
  return tensor_create(&seed);
}

static tensor *read_root(const char *caller, gt_tensor handle, gt_tensor gradient, edge *to) {
  tensor *root = handle_resolve(caller, handle);
  if (root && (root->version.is_view || global_is_meta(&root->value)))
    root = handle_use(caller, handle);
  if (!root || !(tensor_requires_grad(root) ||
                 gt_fail("%s: %s depends on no leaf that needs a gradient. Were gradients off?",
                         caller, global_text(&root->value).text)))
    return NULL;
  *to = (edge){root->autograd.node, root->autograd.output,
               root->autograd.node ? NULL : tape_retain(root)};
  return seed_gradient(caller, root, gradient);
}

static backward_pass *pass_begin(const char *caller, bool keep_graph) {
  if (recompute_is_repeating())
    gt_fail("%s: a recomputed function cannot start another pass", caller);
  else if (depth == MOST_NESTED)
    gt_fail("%s: at most %d passes can run inside each other", caller, MOST_NESTED);
  else if (depth == 0 || reductions_finish()) {
    backward_pass *pass = &passes[depth];
    *pass = (backward_pass){.id = ++passes_begun,
                            .keep_graph = keep_graph,
                            .order = pass->order,
                            .outer_leaves = pass->outer_leaves};
    return pass;
  }
  return NULL;
}

static bool run(const char *caller, backward_pass *pass, const edge *roots, tensor **seeds,
                int count) {
  const autocast_state outer_autocast = autocast;
  const bool outer_recording = gt_set_grad_enabled(false);
  autocast = (autocast_state){0};
  backward_under_way = true;
  depth++;
  pass_order(pass);
  if (pass->overlaps)
    gt_fail("%s: a pass inside a hook or a gradient has reached an op that the pass around it has "
            "yet to finish. Start it from detached tensors",
            caller);
  const bool done = pass_run(pass, roots, seeds, count);
  pass_end(pass);
  backward_under_way = --depth > 0;
  autocast = outer_autocast;
  gt_set_grad_enabled(outer_recording);
  if (!done && !gt_error())
    gt_fail("%s: a call failed inside a hook or a gradient, which spoils the pass even if the "
            "error is caught",
            caller);
  return done;
}

static bool run_from(const char *caller, backward_pass *pass, const gt_tensor *handles,
                     const gt_tensor *gradients, int count) {
  if (!handles || count < 1)
    return gt_fail("%s: it needs at least one tensor", caller);
  edge one_root = {0};
  tensor *one_seed = NULL;
  edge *roots = count > 1 ? checked_calloc((size_t)count, sizeof *roots) : &one_root;
  tensor **seeds = count > 1 ? checked_calloc((size_t)count, sizeof(tensor *)) : &one_seed;
  bool done = true;
  for (int i = 0; done && i < count; i++) {
    seeds[i] = read_root(caller, handles[i], gradients ? gradients[i] : GT_NONE, &roots[i]);
    done = seeds[i] != NULL;
  }
  for (int i = 0; done && i < count; i++)
    pass_reach(pass, &roots[i]);
  done = done && run(caller, pass, roots, seeds, count);
  for (int i = 0; i < count; i++) {
    tensor_release(seeds[i]);
    tape_release(roots[i].leaf);
  }
  if (count > 1) {
    free(roots);
    free(seeds);
  }
  return done;
}

static bool add_to_leaves(const char *caller, const gt_tensor *roots, const gt_tensor *gradients,
                          int count, const gt_backward_options *options) {
  backward_pass *pass = pass_begin(caller, options->keep_graph);
  if (!pass)
    return false;
  pass->is_final = !options->more_follow && depth == 0;
  return run_from(caller, pass, roots, gradients, count);
}

bool backward_begin(const char *caller, const gt_tensor *roots, const gt_tensor *gradients,
                    int count, postponed *later) {
  backward_pass *pass = pass_begin(caller, false);
  if (!pass)
    return false;
  pass->later = later;
  return run_from(caller, pass, roots, gradients, count);
}

bool backward_finish(const char *caller, postponed *later) {
  backward_pass *pass = pass_begin(caller, false);
  for (int i = 0; pass && i < later->roots.count; i++)
    pass_reach(pass, &later->roots.items[i]);
  if (pass)
    pass->is_final = later->is_final && depth == 0;
  const bool done =
      pass && run(caller, pass, later->roots.items, later->seeds.items, later->roots.count);
  postponed_drop(later);
  return done;
}

bool gt_backward_with(gt_tensor t, const gt_backward_options *options) {
  gt_backward_options chosen;
  return options_read("gt_backward", &chosen, sizeof chosen, options) &&
         add_to_leaves("gt_backward", &t, &chosen.gradient, 1, &chosen);
}

bool gt_backward(gt_tensor t) {
  return gt_backward_with(t, NULL);
}

bool gt_backward_all(const gt_tensor *roots, const gt_tensor *gradients, int count,
                     const gt_backward_options *options) {
  gt_backward_options chosen;
  return job_check("gt_backward_all") &&
         options_read("gt_backward_all", &chosen, sizeof chosen, options) &&
         (handle_is_none(chosen.gradient) ||
          gt_fail("gt_backward_all: give the gradients in the list, and not as an option")) &&
         add_to_leaves("gt_backward_all", roots, gradients, count, &chosen);
}

bool gt_gradients(const gt_tensor *outputs, int output_count, const gt_tensor *inputs, int count,
                  gt_tensor *gradients, const gt_gradients_options *options) {
  gt_gradients_options chosen;
  if (!job_check("gt_gradients") || !options_read("gt_gradients", &chosen, sizeof chosen, options))
    return false;
  if (!inputs || !gradients || count < 1)
    return gt_fail("gt_gradients: it needs at least one input, and room for the gradients");
  struct {
    hook *collector;
    tensor *sum;
  } *asked = checked_calloc((size_t)count, sizeof *asked);
  backward_pass *pass = pass_begin("gt_gradients", chosen.keep_graph);
  bool done = pass != NULL;
  for (int i = 0; done && i < count; i++)
    done = watch("gt_gradients", inputs[i],
                 (hook){.sum = &asked[i].sum, .reference = &asked[i].collector, .pass = pass->id});
  if (done) {
    pass->is_selective = true;
    done = run_from("gt_gradients", pass, outputs, chosen.output_gradients, output_count);
  }
  for (int i = 0; i < count; i++) {
    hook_remove(asked[i].collector);
    gradients[i] = !done ? FAILED : asked[i].sum ? handle_create(asked[i].sum) : GT_NONE;
    if (!done)
      tensor_release(asked[i].sum);
  }
  free(asked);
  return done;
}
