/* A gradient that the program writes itself, for tensors that it has already computed. */
#include "engine/autograd/tape.h"
#include "engine/autograd/watch.h"
#include "engine/job.h"
#include "runtime/error.h"
#include "runtime/options.h"

_Static_assert(GT_MAX_FUNCTION_INPUTS == MOST_INPUTS && GT_MAX_FUNCTION_OUTPUTS == MOST_OUTPUTS &&
                   GT_MAX_FUNCTION_SAVED == MOST_SAVED,
               "the public limits are the engine's");

typedef struct function {
  void (*backward)(const gt_backward_call *call);
  void *context;
} function;

static void call_backward(op_backward *pass) {
  const function *f = pass->attributes;
  gt_tensor saved[MOST_SAVED];
  gt_tensor given[MOST_OUTPUTS] = {0};
  memcpy(saved, pass->in, sizeof pass->in);
  memcpy(saved + MOST_INPUTS, pass->out, sizeof pass->out);
  for (int o = 0; o < MOST_OUTPUTS; o++) {
    tensor *t = handle_peek(pass->dout[o]);
    if (!t)
      continue;
    const tensor_record owner = {t->value.shape, t->value.local.dtype, false, t->value.layout};
    tensor_retain(t);
    gt_release(pass->dout[o]);
    const bool done = gradient_hand_over(&t, &owner, pass->op->name);
    given[o] = handle_create(t);
    if (!done)
      return;
  }
  f->backward(&(gt_backward_call){saved, given, pass->needs, pass->din, f->context});
  for (int i = 0; i < MOST_INPUTS; i++) {
    const tensor *t = pass->needs[i] ? handle_peek(pass->din[i]) : NULL;
    if (t && t->value.layout.placement->local != pass->input[i].layout.placement->local) {
      gt_fail("%s: input %d and its gradient must be both local or both global", pass->op->name,
              i + 1);
      return;
    }
  }
}

static const op FUNCTION = {.name = "gt_attach_gradient",
                            .inputs = MOST_INPUTS,
                            .attribute_bytes = sizeof(function),
                            .backward = call_backward,
                            .internal = true};

static bool read_list(const char *what, const gt_tensor *handles, int count, int most,
                      tensor **found) {
  if (count < 0 || count > most || (count > 0 && !handles))
    return gt_fail("gt_attach_gradient: it takes a list of at most %d %s, not %d", most, what,
                   count);
  for (int i = 0; i < count; i++) {
    found[i] = handle_is_none(handles[i]) ? NULL : handle_use_pending(FUNCTION.name, handles[i]);
    if (!found[i] && !handle_is_none(handles[i]))
      return false;
  }
  return true;
}

/* An output may be an input itself, which must keep its own history. */
static tensor *copy_of(tensor *t) {
  if (!global_compute(&t->value))
    return NULL;
  global value = global_share(&t->value);
  return tensor_create_independent(&value);
}

bool gt_attach_gradient(const gt_tensor *values, int count, gt_tensor *outputs,
                        const gt_attach_gradient_options *options) {
  gt_attach_gradient_options chosen;
  tensor *in[MOST_INPUTS] = {0};
  tensor *out[MOST_OUTPUTS] = {0};
  tensor *saved[MOST_SAVED] = {0};
  if (!job_check(FUNCTION.name) || !options_read(FUNCTION.name, &chosen, sizeof chosen, options))
    return false;
  if (!read_list("inputs", chosen.inputs, chosen.input_count, MOST_INPUTS, in) ||
      !read_list("outputs", values, count, MOST_OUTPUTS, out) ||
      !read_list("saved tensors", chosen.saved, chosen.saved_count, MOST_SAVED, saved))
    return false;
  if (!chosen.backward || !outputs)
    return gt_fail("gt_attach_gradient: it needs the backward option, and room for the outputs");
  bool done = true;
  for (int o = 0; o < count; o++) {
    if (out[o]) {
      out[o] = done ? copy_of(out[o]) : NULL;
      done = out[o] != NULL;
    }
  }
  node *n = done && tape_wants(&FUNCTION, in)
                ? tape_record_saving(&FUNCTION, &(function){chosen.backward, chosen.context}, in,
                                     out, saved)
                : NULL;
  if (n)
    hook_add(&n->hooks, (hook){.release = chosen.release, .context = chosen.context});
  else if (done && chosen.release)
    chosen.release(chosen.context);
  node_release(n);
  for (int o = 0; o < count; o++) {
    outputs[o] = !done ? FAILED : out[o] ? handle_create(out[o]) : GT_NONE;
    if (!done)
      tensor_release(out[o]);
  }
  return done;
}
