#include "examples/common/progress.h"

#include <inttypes.h>
#include <math.h>

void progress_begin(progress *p, const common_flags *f, const gt_model *model,
                    gt_optimizer *optimizer) {
  *p = (progress){.flags = f};
  if (!f->checkpoint)
    return;
  gt_catch_stop_signals();
  p->checkpoint = gt_checkpoint_open(f->checkpoint);
  gt_checkpoint_add_model(p->checkpoint, model);
  gt_checkpoint_add_optimizer(p->checkpoint, "optimizer", optimizer);
  gt_checkpoint_add_integer(p->checkpoint, "step", &p->step);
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
  gt_checkpoint_restore(p->checkpoint);
  p->saved_step = p->step;
  say(f, "resumed from %s after step %" PRId64, f->checkpoint, p->step);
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

static void save(progress *p) {
  if (!gt_is_null(p->loss))
    progress_read_loss(p);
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
  return !ends;
}

bool progress_end(progress *p) {
  const common_flags *f = p->flags;
  gt_release(p->loss);
  gt_checkpoint_close(p->checkpoint);
  if (p->step < f->steps)
    say(f, "stopped after step %" PRId64 " of %" PRId64 ". --resume goes on from %s", p->step,
        f->steps, f->checkpoint);
  return p->step >= f->steps;
}
