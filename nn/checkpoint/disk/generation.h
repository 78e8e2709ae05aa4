/* The saves in a set's folder. Each is a generation with file names of its own, and replacing the
 * index is the one step that makes it the current one. Only one rank calls these, on any thread. */
#ifndef NN_CHECKPOINT_DISK_GENERATION_H
#define NN_CHECKPOINT_DISK_GENERATION_H

#include "nn/checkpoint/format/format.h"

typedef struct generation {
  int64_t number;
  uint32_t token; /* is random, and tells this attempt from any other */
  bool is_first_attempt;
  int64_t keep; /* saves, with this one; 0 replaces the current one and leaves any older */
} generation;

/* Any rank may call this. The caller frees it. Files are numbered from 1. */
char *generation_file_name(const generation *g, bool is_state, int number, int files);

/* Goes before any of its files is made. Given `keep`, it fills in the rest, and removes what
 * unfinished saves have left. One of the next two follows, even if it fails. */
bool generation_begin(const char *folder, bool for_checkpoint, generation *g, problem *p);
/* Makes it the current one, and removes those that are not kept. */
bool generation_commit(const char *folder, const generation *g, const blob *index, problem *p);
void generation_abandon(const char *folder, const generation *g);

#endif
