/* The folder of a set. Each save is a generation with file names of its own, and replacing the
 * index is the one step that makes it the current one. */
#ifndef NN_CHECKPOINT_FOLDER_H
#define NN_CHECKPOINT_FOLDER_H

#include "nn/checkpoint/format.h"

/* Collective. Makes the folder, and checks that every rank sees it and may write there. */
bool folder_prepare(const char *caller, const char *folder);
/* Collective. The current generation, or 0. Refuses a folder whose weights are not those of a
 * checkpoint (or, without `for_checkpoint`, of gt_save), since a save would destroy them. */
bool folder_generation(const char *caller, const char *folder, bool for_checkpoint,
                       int64_t *generation);

/* The caller frees it. Files are numbered from 1. */
char *generation_file_name(bool is_state, int number, int files, int64_t generation);

/* The rest are for rank 0, on any thread. */

/* Removes the files of every other generation. What cannot be removed is left for the next time. */
void folder_sweep(const char *folder, int64_t generation);
/* Makes `generation` the current one, and sweeps away whichever of it and the last is not. */
bool folder_commit(const char *folder, int64_t generation, const blob *index, problem *p);

#endif
