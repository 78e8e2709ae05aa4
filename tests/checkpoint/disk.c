#include "tests/checkpoint/disk.h"

#include "comm/world.h"
#include "comm/world_collectives.h"
#include "engine/host_sharing.h"
#include "runtime/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int (*_Atomic disk_before)(const char *call, const char *path);
_Atomic int64_t disk_bytes_read, disk_bytes_written;
_Atomic bool disk_is_unreadable, disk_ignores_locks;

static bool allows(const char *call, const char *path) {
  int (*before)(const char *, const char *) = disk_before;
  errno = before ? before(call, path) : 0;
  return errno == 0;
}

static label path_of(int descriptor) {
  label link = {""};
  label path = {""};
  label_append(&link, "/proc/self/fd/%d", descriptor);
  return readlink(link.text, path.text, sizeof path.text - 1) > 0 ? path : link;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
ssize_t write(int descriptor, const void *data, size_t bytes) {
  struct stat status;
  if (descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    if (!allows("write", path_of(descriptor).text))
      return -1;
    disk_bytes_written += (int64_t)bytes;
  }
  return syscall(SYS_write, descriptor, data, bytes);
}

ssize_t pread(int descriptor, void *data, size_t bytes, off_t offset) {
  if (disk_is_unreadable) {
    errno = EIO;
    return -1;
  }
  disk_bytes_read += (int64_t)bytes;
  return syscall(SYS_pread64, descriptor, data, bytes, offset);
}

/* Nothing here cuts the power, so there is no need to wait for the real disk. */
int fsync(int descriptor) {
  return allows("fsync", path_of(descriptor).text) ? 0 : -1;
}

int flock(int descriptor, int operation) {
  return disk_ignores_locks ? 0 : (int)syscall(SYS_flock, descriptor, operation);
}

int rename(const char *from, const char *to) {
  return allows("rename", to) ? renameat(AT_FDCWD, from, AT_FDCWD, to) : -1;
}

int unlinkat(int folder, const char *name, int flags) {
  return allows("unlink", name) ? (int)syscall(SYS_unlinkat, folder, name, flags) : -1;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static label scratch;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  return remove(path);
}

static void remove_scratch(void) {
  nftw(scratch.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

label scratch_path(const char *name) {
  static int paths;
  if (paths == 0 && world.rank == 0) {
    const char *parent = getenv("TMPDIR");
    label_append(&scratch, "%s/gestalt-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(scratch.text) || atexit(remove_scratch))
      fatal("cannot make %s", scratch.text);
  }
  share_from(0, &scratch, sizeof scratch);
  label path = scratch;
  label_append(&path, "/%d-%s", paths++, name);
  return path;
}

int count_files(const char *folder, const char *pattern) {
  int count = 0;
  world_barrier();
  DIR *listing = opendir(folder);
  for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));)
    count += fnmatch(".", entry->d_name, 0) && fnmatch("..", entry->d_name, 0) &&
             !fnmatch(pattern, entry->d_name, 0);
  if (listing)
    closedir(listing);
  world_barrier();
  return count;
}

void shell(const char *format, ...) {
  char command[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(command, sizeof command, format, arguments);
  va_end(arguments);
  world_barrier();
  if (world.rank == 0 && system(command) != 0)
    fatal("this failed: %s", command);
  world_barrier();
}
