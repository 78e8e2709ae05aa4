/* The folder of a set: whether a job may save there. */
#ifndef NN_CHECKPOINT_DISK_FOLDER_H
#define NN_CHECKPOINT_DISK_FOLDER_H

#include "nn/checkpoint/disk/lock.h"
#include "nn/checkpoint/format/format.h"

/* Collective. Makes the folder, and checks that every rank sees it and may write there. */
bool folder_prepare(const char *caller, const char *folder);

/* The rest are for one rank. */

/* The current generation, or 0. Refuses a folder whose weights are not those of a checkpoint (or,
 * without `for_checkpoint`, of gt_save), since a save would destroy them. */
int64_t folder_generation(const char *folder, bool for_checkpoint, problem *p);
/* Takes or renews this job's claim, which starts as NULL, and stays so where there are no locks.
 * Refuses a folder that another job has claimed. */
bool folder_claim(const char *folder, file_lock **claim, problem *p);

#endif
