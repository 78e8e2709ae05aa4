/* What a fork does to this process. Only the thread that forked exists in the child, so the child
 * must not wait for any other: OpenMP's, CUDA's, MPI's or Gestalt's own. */
#ifndef RUNTIME_PROCESS_H
#define RUNTIME_PROCESS_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* Whether this process was forked from one that had started the job. */
extern bool process_is_forked;

/* Call it once, when settings.cpu_threads has been chosen. */
void process_watch_forks(void);
/* From now on, `forget` is called in the child of every fork. */
void in_forked_children(void (*forget)(void));

/* From /proc. Gives 0 if that cannot be read. */
int process_parent(int process);

GT_END_DECLS
#endif
