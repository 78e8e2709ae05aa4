/* A lock between processes, which the system releases when its holder dies. It is a file that
 * exists while it is held, and says by whom. */
#ifndef NN_CHECKPOINT_DISK_LOCK_H
#define NN_CHECKPOINT_DISK_LOCK_H

#include "runtime/shape.h"

typedef struct file_lock file_lock;

/* Never waits. A process may take a lock that it already holds. Gives NULL if another process holds
 * it, and then describes that one in `holder`, or if this file system has no locks. */
file_lock *lock_take(const char *path, label *holder);
/* Accepts NULL. */
void lock_release(file_lock *lock);

#endif
