/* The list of what a checkpoint saves and restores. */
#ifndef NN_CHECKPOINT_CONTENTS_H
#define NN_CHECKPOINT_CONTENTS_H

#include "gestalt/checkpoint.h"
#include "nn/checkpoint/training.h"
#include "nn/checkpoint/writer.h"

/* It owns the names. */
typedef LIST(gt_named_tensor) named_list;
void named_list_clear(named_list *list);

typedef LIST(gt_tensor) handle_list;

typedef struct named_optimizer {
  char *name;
  gt_optimizer *optimizer;
} named_optimizer;

struct gt_checkpoint {
  named_list weights;
  json_t *by_name, *by_serial; /* hash tables of places in `weights`, or NULL while it is empty */
  LIST(named_optimizer) optimizers;
  variable_list variables;
  json_t *variable_places; /* the same for `variables`, by name */

  char *folder;
  bool exists;
  int keep;
  file_lock *claim;      /* on rank 0, from the first save on */
  set_writer *writer;    /* of the save under way */
  set_writer *inherited; /* in a forked child, the parent's, which cannot be finished or freed */
  gt_checkpoint *next;   /* of those that are open */
};

/* Raises an error if it is NULL, or if no job is running or a step is being captured. */
bool checkpoint_check(const char *caller, const gt_checkpoint *checkpoint);

/* Fills an empty list with the weights and then the optimisers' state, whose handles belong to the
 * innermost scope. A frozen parameter with no state is given some if `saved` has it. The state of
 * a parameter that `saved` has none for goes to `to_zero`. Both are NULL for a save. */
bool contents_list(const char *caller, const gt_checkpoint *checkpoint, const gt_weights *saved,
                   named_list *all, handle_list *to_zero);
void contents_clear(gt_checkpoint *checkpoint);

#endif
