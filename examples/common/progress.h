/* Counting a training's steps, with the checkpoints and signals that its flags ask for:
 *
 *   progress p;
 *   progress_begin(&p, flags, model, optimizer);
 *   progress_resume(&p);
 *   while (progress_next(&p))
 *     progress_note_loss(&p, train(p.step));
 *   progress_end(&p); */
#ifndef EXAMPLES_COMMON_PROGRESS_H
#define EXAMPLES_COMMON_PROGRESS_H

#include "examples/common/report.h"
#include "examples/common/settings.h"

/* It must not be moved. */
typedef struct progress {
  const common_flags *flags;
  const gt_model *model;
  gt_checkpoint *checkpoint; /* or NULL; a program may add to it before progress_resume */
  int64_t step, saved_step;  /* counting from 1 */
  gt_tensor loss;            /* of the latest step */
  int64_t seed;              /* that the run began with */
  settings settings;
  report report;
} progress;

void progress_begin(progress *p, const common_flags *f, const gt_model *model,
                    gt_optimizer *optimizer);
/* Before progress_resume: one of the program's own settings that shape the run. */
void progress_watch(progress *p, setting watched);
/* Restores the checkpoint under --resume, and warns of settings that have changed. Without
 * --resume, refuses to overwrite one. */
void progress_resume(progress *p);
/* Saves if that is due, or ends the job if the weights to save are not finite. Then gives false if
 * the run is to end, or goes on to the next step. */
bool progress_next(progress *p);
/* So that a training that has diverged ends the job, and does not replace a good checkpoint. */
void progress_note_loss(progress *p, gt_tensor loss);
/* Waits for the device. Ends the job if the loss is not finite. */
double progress_read_loss(const progress *p);
/* Waits for the last save. Gives whether the whole training is done. */
bool progress_end(progress *p);

/* Whether --validate-every names this step. The last is left to the validation at the end. */
bool progress_validates(const progress *p);

#endif
