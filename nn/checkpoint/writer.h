/* Writing a set in the background. Every function is collective. */
#ifndef NN_CHECKPOINT_WRITER_H
#define NN_CHECKPOINT_WRITER_H

#include "nn/checkpoint/disk/lock.h"
#include "nn/checkpoint/outgoing.h"

typedef struct set_writer set_writer;

typedef struct set_contents {
  outgoing *tensors;
  int count;
  int64_t file_bytes; /* or 0 for the default */
  json_t *training;   /* NULL unless it is a checkpoint */
  int64_t keep;       /* saves, or 0 for the default */
} set_contents;

/* The folder has been prepared. Once this returns, the contents are no longer needed. `claim`
 * is as for folder_claim. The caller releases it, but not before the save is over. */
set_writer *writer_start(const char *caller, const char *folder, const set_contents *contents,
                         file_lock **claim);

typedef enum writer_progress { WRITER_BUSY, WRITER_COMMITTED, WRITER_FAILED } writer_progress;

/* Moves the save on, to its end if it may `wait`. Unless it is still busy, frees the writer. */
writer_progress writer_advance(const char *caller, set_writer *writer, bool wait);

#endif
