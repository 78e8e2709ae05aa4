/* A scratch folder, and a disk that the test controls. Linking this replaces the C library's calls
 * that read and change regular files. */
#ifndef TESTS_CHECKPOINT_DISK_H
#define TESTS_CHECKPOINT_DISK_H

#include "runtime/shape.h"

/* If set, it is called before each write, fsync, rename and unlinkat, on whichever thread makes the
 * call. The call fails with the errno that it gives, unless that is 0. */
extern int (*_Atomic disk_before)(const char *call, const char *path);
extern _Atomic int64_t disk_bytes_read, disk_bytes_written;
extern _Atomic bool disk_is_unreadable;
/* Whether flock claims to succeed but does nothing, as on a file system whose locks do not reach
 * other hosts. */
extern _Atomic bool disk_ignores_locks;

/* Collective. A new path in a folder that is removed at exit. */
label scratch_path(const char *name);
/* Collective. How many of the folder's files match a shell pattern. */
int count_files(const char *folder, const char *pattern);
/* Collective. Rank 0 runs a shell command, which must succeed. */
void shell(const char *format, ...) GT_PRINTF(1, 2);

#endif
