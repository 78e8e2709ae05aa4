/* A mark is left in two places, since either can be lost. An environment variable is missed by a
 * child that is given an older copy of the environment. The name of an open file, which is seen
 * through /proc, is missed by a child whose parent has ended. */
#include "comm/rank_mark.h"

#include "comm/launcher.h"
#include "runtime/process.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MARK_NAME "GESTALT_RANK_MARK"
#define FILE_PREFIX "/memfd:" MARK_NAME "="

enum { MARK_BYTES = 128 };

/* A hash of the variables that differ between one launch and another. */
static uint64_t launch_hash(void) {
  static const char *const NAMES[] = {"PMIX_NAMESPACE", "PMIX_SERVER_URI2", "PMIX_RANK",
                                      "PMI_PORT",       "PMI_RANK",         "SLURM_STEP_ID"};
  uint64_t hash = 0;
  for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
    const char *value = getenv(NAMES[i]);
    hash = XXH3_64bits_withSeed(value, value ? strlen(value) : 0, hash);
  }
  return hash;
}

/* MPICH's launches differ only in the socket that leads to the launcher. 0 if there is none. */
static uint64_t launch_socket(void) {
  struct stat status;
  return getenv("PMI_FD") && !fstat(environment_number("PMI_FD"), &status) &&
                 S_ISSOCK(status.st_mode)
             ? status.st_ino
             : 0;
}

void rank_mark_leave(void) {
  char mark[MARK_BYTES];
  snprintf(mark, sizeof mark, MARK_NAME "=%d %" PRIu64 " %" PRIu64, getpid(), launch_hash(),
           launch_socket());
  setenv(MARK_NAME, strchr(mark, '=') + 1, 1);
  memfd_create(mark, MFD_CLOEXEC);
}

/* A child may have been left only part of the means to reach the launcher. */
static bool is_of_this_launch(const char *mark) {
  char *rest = NULL;
  const long process = strtol(mark, &rest, 10);
  const uint64_t hash = strtoull(rest, &rest, 10);
  const uint64_t socket = strtoull(rest, NULL, 10);
  return process > 0 && process != getpid() &&
         (hash == launch_hash() || !(getenv("PMIX_RANK") || getenv("PMI_RANK"))) &&
         (socket == launch_socket() || !launch_socket());
}

static bool holds_mark(int process) {
  char pattern[MARK_BYTES];
  glob_t files = {0};
  bool found = false;
  snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", process);
  glob(pattern, GLOB_NOSORT, NULL, &files);
  for (size_t i = 0; !found && i < files.gl_pathc; i++) {
    char name[MARK_BYTES] = "";
    found = readlink(files.gl_pathv[i], name, sizeof name - 1) > 0 &&
            !strncmp(name, FILE_PREFIX, strlen(FILE_PREFIX)) &&
            is_of_this_launch(name + strlen(FILE_PREFIX));
  }
  globfree(&files);
  return found;
}

bool rank_mark_is_inherited(void) {
  const char *mark = getenv(MARK_NAME);
  bool found = mark && is_of_this_launch(mark);
  for (int ancestor = getppid(); !found && ancestor > 0; ancestor = process_parent(ancestor))
    found = holds_mark(ancestor);
  return found;
}
