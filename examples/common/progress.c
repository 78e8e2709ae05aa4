#include "examples/common/progress.h"

#include "examples/common/job.h"

#include <inttypes.h>
#include <math.h>

void progress_begin(progress *p, const common_flags *f, const gt_model *model,
                    gt_optimizer *optimizer) {
  *p =
      (progress){.flags = f, .model = model, .seed = f->seed, .report = report_begin(f, optimizer)};
  if (!f->checkpoint)
    return;
  gt_catch_stop_signals();
  p->checkpoint = gt_checkpoint_open(f->checkpoint);
  if (f->keep)
    gt_checkpoint_keep(p->checkpoint, (int)f->keep);
  gt_checkpoint_add_model(p->checkpoint, model);
  gt_checkpoint_add_optimizer(p->checkpoint, "optimizer", optimizer);
  gt_checkpoint_add_integer(p->checkpoint, "step", &p->step);
  gt_checkpoint_add_integer(p->checkpoint, "--seed", &p->seed);
  settings_add_common(&p->settings, p->checkpoint, f);
}

void progress_watch(progress *p, setting watched) {
  settings_add(&p->settings, p->checkpoint, watched);
}

/* One command line can both start a training and continue it, as a requeued job needs. */
void progress_resume(progress *p) {
  const common_flags *f = p->flags;
  if (!p->checkpoint || !gt_checkpoint_exists(p->checkpoint)) {
    if (f->resume)
      say(f, "%s holds no checkpoint, so training starts at step 1", f->checkpoint);
    return;
  }
  if (!f->resume)
    gt_fail("%s already holds a checkpoint. Add --resume, or give --checkpoint another folder",
            f->checkpoint);
  const int64_t given_seed = f->seed;
  gt_checkpoint_restore(p->checkpoint);
  p->saved_step = p->step;
  say(f, "resumed from %s after step %" PRId64, f->checkpoint, p->step);
  settings_warn_of_changes(&p->settings, f);
  if (p->seed != given_seed)
    say(f, "warning: --seed %" PRId64 " is ignored, since the run began with %" PRId64, given_seed,
        p->seed);
}

void progress_note_loss(progress *p, gt_tensor loss) {
  gt_release(p->loss);
  p->loss = gt_retain(gt_detach(loss));
}

double progress_read_loss(const progress *p) {
  double value = gt_item(p->loss);
  if (isfinite(value))
    return value;
  if (p->checkpoint)
    gt_checkpoint_wait(p->checkpoint);
  gt_fail("training diverged: the loss at step %" PRId64 " is %g. Lower --lr", p->step, value);
  return value;
}

/* It asks for what is not finite, since a dry run reads zeros. */
static void require_finite(const progress *p, gt_tensor weight, const char *name) {
  gt_scope scope = gt_scope_begin();
  bool recording = gt_set_grad_enabled(false);
  double spoilt = gt_item(gt_any(gt_logical_not(gt_isfinite(weight)), GT_ALL_DIMS, false));
  gt_set_grad_enabled(recording);
  gt_scope_end(scope);
  if (spoilt == 0)
    return;
  gt_checkpoint_wait(p->checkpoint);
  gt_fail("training diverged: %s is not finite after step %" PRId64
          ", so nothing more was saved. Lower --lr",
          name, p->step);
}

/* A step's loss comes before its update, so a finite loss does not vouch for the weights. */
static void save(progress *p) {
  if (!gt_is_null(p->loss))
    progress_read_loss(p);
  for (int i = 0; i < gt_model_parameter_count(p->model); i++)
    require_finite(p, gt_model_parameters(p->model)[i], gt_model_parameter_name(p->model, i));
  for (int i = 0; i < gt_model_buffer_count(p->model); i++)
    require_finite(p, gt_model_buffers(p->model)[i], gt_model_buffer_name(p->model, i));
  gt_checkpoint_save(p->checkpoint);
  p->saved_step = p->step;
}

bool progress_next(progress *p) {
  const common_flags *f = p->flags;
  bool ends = p->step >= f->steps || (f->stop_after && p->step >= f->stop_after);
  if (p->checkpoint) {
    gt_checkpoint_poll(p->checkpoint);
    ends |= gt_stop_requested();
    if (p->step > p->saved_step && (ends || (f->save_every && p->step % f->save_every == 0)))
      save(p);
  }
  p->step += !ends;
  if (!ends)
    report_step_begins(&p->report, p->step);
  return !ends;
}

bool progress_end(progress *p) {
  const common_flags *f = p->flags;
  gt_release(p->loss);
  gt_checkpoint_close(p->checkpoint);
  if (!results_are_real())
    say(f, "played up to step %" PRId64 ", with no real values", p->step);
  else if (p->step < f->steps)
    say(f, "stopped after step %" PRId64 " of %" PRId64 ". --resume goes on from %s", p->step,
        f->steps, f->checkpoint);
  return p->step >= f->steps;
}

bool progress_validates(const progress *p) {
  const common_flags *f = p->flags;
  return f->validate_every && p->step % f->validate_every == 0 && p->step < f->steps;
}
