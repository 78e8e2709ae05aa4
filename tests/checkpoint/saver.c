/* A job that test_sharing.py steers: saver FOLDER. Rank 0 reads one command and a number from each
 * line of its input, and answers with the value that the job then holds, or with an error. */
#include "engine/host_sharing.h"
#include "gestalt.h"
#include "tests/checkpoint/disk.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINE_BYTES = 64, TENSORS = 2 };

static const char *folder;
static gt_checkpoint *checkpoint;
static gt_weights *opened;
static gt_named_tensor tensors[TENSORS] = {{"a"}, {"b"}};
static _Atomic long calls_left;

static void fill(long value) {
  for (int i = 0; i < TENSORS; i++)
    gt_write(tensors[i].tensor, (int64_t[]){0},
             gt_full(GT_SHAPE(2), (double)value, GT_F32, gt_layout_of(tensors[i].tensor)));
}

/* It waits for a line, so that another job can act between any two of this one's calls. */
static int pause_when_due(const char *call, const char *path) {
  char line[LINE_BYTES];
  if (--calls_left == 0) {
    gt_report("paused before %s %s", call, path);
    return fgets(line, sizeof line, stdin) ? 0 : EOF;
  }
  return 0;
}

static void ask_child(int number) {
  int status = 0;
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    if (number)
      raise(number);
    gt_finalize();
    exit(gt_error() ? EXIT_FAILURE : EXIT_SUCCESS);
  }
  if (waitpid(child, &status, 0) != child || status != number)
    gt_fail("the child ended with %d", status);
}

/* The orphan lasts until the test closes the job's input. */
static void leave_orphan(void) {
  if (fork() == 0)
    _exit(getchar() == EOF);
}

static void obey(const char *command, long number) {
  if (!strcmp(command, "save") || !strcmp(command, "start") || !strcmp(command, "export"))
    fill(number);
  if (!strcmp(command, "save") || !strcmp(command, "start"))
    gt_checkpoint_save(checkpoint);
  if (!strcmp(command, "save") || !strcmp(command, "wait"))
    gt_checkpoint_wait(checkpoint);
  else if (!strcmp(command, "export"))
    gt_save(folder, tensors, TENSORS, NULL);
  else if (!strcmp(command, "restore"))
    gt_checkpoint_restore(checkpoint);
  else if (!strcmp(command, "open"))
    opened = gt_weights_open(folder);
  else if (!strcmp(command, "load"))
    gt_weights_load(opened, tensors, TENSORS, NULL);
  else if (!strcmp(command, "keep"))
    gt_checkpoint_keep(checkpoint, (int)number);
  else if (!strcmp(command, "unlock"))
    disk_ignores_locks = true;
  else if (!strcmp(command, "pause"))
    calls_left = number;
  else if (!strcmp(command, "fork"))
    ask_child((int)number);
  else if (!strcmp(command, "orphan"))
    leave_orphan();
  else if (!strcmp(command, "attach") && (checkpoint = gt_checkpoint_open(folder)))
    for (int i = 0; i < TENSORS; i++)
      gt_checkpoint_add_tensor(checkpoint, tensors[i].name, tensors[i].tensor);
}

static bool read_line(char line[LINE_BYTES]) {
  if (gt_rank() == 0 && !fgets(line, LINE_BYTES, stdin))
    *line = 0;
  share_from(0, line, LINE_BYTES);
  return *line;
}

int main(int argc, char **argv) {
  if (argc != 2 || !gt_init(&argc, &argv))
    return EXIT_FAILURE;
  folder = argv[1];
  disk_before = pause_when_due;
  gt_set_error_mode(GT_ERRORS_RETURN);
  gt_catch_stop_signals();
  for (int i = 0; i < TENSORS; i++)
    tensors[i].tensor = gt_zeros(GT_SHAPE(2), GT_F32, GT_ON(gt_placement_all(GT_CPU), GT_S(0)));
  for (char line[LINE_BYTES] = ""; read_line(line); gt_clear_error()) {
    char *number = line + strcspn(line, " \n");
    *number = 0;
    obey(line, strtol(number + 1, NULL, 10));
    gt_tensor sum = gt_add(tensors[0].tensor, tensors[1].tensor);
    const double value = gt_item(gt_mean(sum, GT_ALL_DIMS, false)) / TENSORS;
    if (gt_error())
      gt_report("%s", gt_error());
    else
      gt_report("%g", value);
  }
  gt_weights_close(opened);
  gt_checkpoint_close(checkpoint);
  gt_finalize();
  return EXIT_SUCCESS;
}
