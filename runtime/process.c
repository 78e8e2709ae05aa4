#include "runtime/process.h"

#include "runtime/error.h"
#include "runtime/settings.h"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, as proc(5) numbers them, and the kernel's PF_FORKNOEXEC. */
enum { STATE_FIELD = 3, PARENT_FIELD = 4, FLAGS_FIELD = 9, FORKED_WITHOUT_EXEC = 0x40 };

bool process_is_forked;

static long status_field(int process, int field) {
  char text[512];
  snprintf(text, sizeof text, "/proc/%d/stat", process);
  FILE *file = fopen(text, "re");
  if (!file)
    return 0;
  text[fread(text, 1, sizeof text - 1, file)] = 0;
  fclose(file);
  /* The second field is the program's name, in brackets, and may have any characters. */
  const char *space = strrchr(text, ')');
  for (int i = STATE_FIELD; space && i <= field; i++)
    space = strchr(space + 1, ' ');
  return space ? strtol(space, NULL, 10) : 0;
}

int process_parent(int process) {
  return (int)status_field(process, PARENT_FIELD);
}

static const struct link_map *library_at(const void *address) {
  void *library = NULL;
  return dladdr1(address, &(Dl_info){0}, &library, RTLD_DL_LINKMAP) ? library : NULL;
}

/* Whether another library, such as PyTorch, brought OpenMP in before Gestalt was loaded. */
static bool openmp_came_first(void) {
  const struct link_map *ours = library_at(&process_is_forked);
  const struct link_map *library = library_at(__extension__(void *) omp_get_max_threads);
  while (library && library != ours)
    library = library->l_next;
  return library != NULL;
}

/* libgomp would wait for ever for the threads that the parent started. It does so in the program's
 * own parallel loops too, which the second line is for. */
static void note_fork(void) {
  settings.cpu_threads = 1;
  omp_set_num_threads(1);
  process_is_forked = true;
}

void in_forked_children(void (*forget)(void)) {
  if (pthread_atfork(NULL, NULL, forget))
    fatal("out of host memory for a fork handler");
}

void process_watch_forks(void) {
  in_forked_children(note_fork);
  /* A worker may load Gestalt only after the fork, from a parent that had used OpenMP. */
  if (openmp_came_first() && (status_field(getpid(), FLAGS_FIELD) & FORKED_WITHOUT_EXEC))
    settings.cpu_threads = 1;
}
