#include "nn/checkpoint/disk/lock.h"

#include "runtime/error.h"
#include "runtime/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_lock {
  char *path;
  int descriptor; /* -1 in a forked child */
  int references;
  file_lock *next;
};

static file_lock *held;

/* A child that kept the files open would keep them locked after this process had died. */
static void leave_to_parent(void) {
  for (file_lock *lock = held; lock; lock = lock->next) {
    if (lock->descriptor >= 0)
      close(lock->descriptor);
    lock->descriptor = -1;
  }
}

static bool is_file_at(int descriptor, const char *path) {
  struct stat opened;
  struct stat named;
  return !fstat(descriptor, &opened) && !stat(path, &named) && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

static file_lock *record(const char *path, int descriptor) {
  static bool watches_forks;
  if (!watches_forks)
    in_forked_children(leave_to_parent);
  watches_forks = true;
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  if (!ftruncate(descriptor, 0))
    dprintf(descriptor, "process %d on %s\n", getpid(), host);
  file_lock *lock = checked_calloc(1, sizeof *lock);
  *lock = (file_lock){checked_strdup(path), descriptor, 1, held};
  return held = lock;
}

static void describe_holder(int descriptor, label *holder) {
  char text[sizeof holder->text] = "";
  int length = 0;
  if (read(descriptor, text, sizeof text - 1) > 0)
    while (text[length] >= ' ' && text[length] <= '~')
      length++;
  label_append(holder, "%.*s%s", length, text, length ? "" : "an unknown process");
}

/* NFS locks only a file that is open for writing, but another user's may allow only reading. */
static int open_for_locking(const char *path) {
  const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  const int descriptor = open(path, O_RDWR | O_CREAT | flags, 0666);
  return descriptor < 0 && errno == EACCES ? open(path, O_RDONLY | flags) : descriptor;
}

file_lock *lock_take(const char *path, label *holder) {
  enum { MOST_ATTEMPTS = 8 };
  *holder = (label){""};
  for (file_lock *lock = held; lock; lock = lock->next) {
    if (is_file_at(lock->descriptor, path)) {
      lock->references++;
      return lock;
    }
  }
  /* A holder removes the file as it leaves, so the one that was just opened may be gone. */
  for (int attempt = 0, error = 0; attempt < MOST_ATTEMPTS && !error; attempt++) {
    const int descriptor = open_for_locking(path);
    if (descriptor < 0)
      break;
    error = flock(descriptor, LOCK_EX | LOCK_NB) ? errno : 0;
    if (!error && is_file_at(descriptor, path))
      return record(path, descriptor);
    if (error == EWOULDBLOCK)
      describe_holder(descriptor, holder);
    else if (error)
      unlink(path);
    close(descriptor);
  }
  return NULL;
}

void lock_release(file_lock *lock) {
  if (!lock || --lock->references > 0)
    return;
  if (is_file_at(lock->descriptor, lock->path))
    unlink(lock->path);
  if (lock->descriptor >= 0)
    close(lock->descriptor);
  file_lock **link = &held;
  while (*link != lock)
    link = &(*link)->next;
  *link = lock->next;
  free(lock->path);
  free(lock);
}
