/* Checkpoints of a training run, which can be restored on any other layout or number of ranks.
 *
 * Every function is collective unless it says "local". A file error on any rank is raised on all of
 * them. In a dry run nothing is written. docs/checkpoints.md gives the format. */
#ifndef GESTALT_CHECKPOINT_H
#define GESTALT_CHECKPOINT_H

#include "gestalt/model.h"
#include "gestalt/optimizer.h"

GT_BEGIN_DECLS

/* A folder, which holds the latest save, and the list of what is saved there and restored. The
 * random state is always on the list. */
typedef struct gt_checkpoint gt_checkpoint;

/* Makes the folder if need be, and refuses one that some rank cannot see or write to.
 * @python gestalt.Checkpoint */
gt_checkpoint *gt_checkpoint_open(const char *folder);
/* gt_checkpoint_wait, then frees it even if that fails. Accepts NULL. gt_finalize also waits. */
bool gt_checkpoint_close(gt_checkpoint *checkpoint);

/* Has each later save leave this many in the folder, itself included, and remove any older. Without
 * this call a save replaces the latest one. It does not communicate. */
bool gt_checkpoint_keep(gt_checkpoint *checkpoint, int saves);

/* These add to the list, without communicating. Names are copied. Whatever else they are given must
 * last until the last save or restore. */

/* Its parameters and buffers, under their own names. */
bool gt_checkpoint_add_model(gt_checkpoint *checkpoint, const gt_model *model);
/* One more of the weights. Of a local tensor, rank 0's value is saved. */
bool gt_checkpoint_add_tensor(gt_checkpoint *checkpoint, const char *name, gt_tensor t);
/* Its state, and that of its scaler. Add its parameters first: state is kept under their names. */
bool gt_checkpoint_add_optimizer(gt_checkpoint *checkpoint, const char *name,
                                 gt_optimizer *optimizer);
/* A variable of the program's, such as the step or the position in the data. Rank 0's is saved. */
bool gt_checkpoint_add_integer(gt_checkpoint *checkpoint, const char *name, int64_t *address);
bool gt_checkpoint_add_real(gt_checkpoint *checkpoint, const char *name, double *address);
/* Empties the list. A save that is under way goes on. */
bool gt_checkpoint_clear(gt_checkpoint *checkpoint);

/* Local. Whether the folder held a save when it was opened, or one has been committed since. */
bool gt_checkpoint_exists(const gt_checkpoint *checkpoint);
/* Sets everything on the list from the latest save, which must have exactly those weights. What is
 * missing, misshapen or damaged is reported before anything changes. */
bool gt_checkpoint_restore(gt_checkpoint *checkpoint);

/* Waits for the save before, copies everything on the list to host memory, spread over the ranks,
 * and starts writing it in the background. Training may go on at once. The new save replaces the
 * old one atomically, once gt_checkpoint_poll or gt_checkpoint_wait finds every rank done.
 *
 * The first save claims the folder until gt_checkpoint_close, and fails if another job has it. */
bool gt_checkpoint_save(gt_checkpoint *checkpoint);
/* Call this every step. It waits for neither the disk nor the GPU, and communicates only while a
 * save is under way. Gives false if that save has failed, which leaves the one before in place. */
bool gt_checkpoint_poll(gt_checkpoint *checkpoint);
/* The same, but returns only when the save is on the disk. */
bool gt_checkpoint_wait(gt_checkpoint *checkpoint);

/* Local. From now on SIGUSR1 and SIGTERM do not end this process, but ask the job to stop. So
 * does Ctrl-C, unless the program handles or ignores SIGINT; but pressed again after a second or
 * more, it ends the process. */
void gt_catch_stop_signals(void);
/* Whether any rank has caught one since the last call. All ranks get the same answer. It costs one
 * small all-reduce on the host and does not wait for the GPU, so it can be asked every step. */
bool gt_stop_requested(void);

GT_END_DECLS
#endif
