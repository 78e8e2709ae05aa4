#include "nn/checkpoint/disk/folder.h"

#include "engine/host_sharing.h"
#include "gestalt/job.h"
#include "nn/checkpoint/disk/file.h"

#include <inttypes.h>
#include <unistd.h>
#include <uv.h>

#define LOCK_NAME ".gestalt-lock"

static void leave_probe(const char *folder, const char *probe, problem *p) {
  open_file file = {.descriptor = -1};
  if (folder_make(folder, p))
    file_create(&file, probe, p);
  file_close(&file);
}

/* The probe's name is new, so no host has cached its absence. */
bool folder_prepare(const char *caller, const char *folder) {
  if (!folder || !*folder)
    return gt_fail("%s: the path is empty", caller);
  if (!saves_are_written())
    return true;
  uint64_t token = random_token();
  share_from(0, &token, sizeof token);
  char *probe = text_printf("%s/.probe-%016" PRIx64, folder, token);
  problem p = {0};
  if (gt_rank() == 0)
    leave_probe(folder, probe, &p);
  bool good = problem_agree(caller, &p);
  if (good && access(probe, F_OK))
    problem_set(&p, "%s is not the folder that rank 0 sees. Use a file system that all share",
                folder);
  else if (good && access(folder, W_OK))
    problem_set(&p, "%s cannot be written to", folder);
  /* The probe goes before any error is raised, since that may end the job. */
  bool all_see_it = good && first_rank_where(problem_exists(&p)) < 0;
  if (gt_rank() == 0)
    unlink(probe);
  free(probe);
  return all_see_it || (good && problem_agree(caller, &p));
}

int64_t folder_generation(const char *folder, bool for_checkpoint, problem *p) {
  char *path = text_printf("%s/" INDEX_NAME, folder);
  char *single = text_printf("%s/" SINGLE_NAME, folder);
  set_index index = {0};
  if (path_exists(single) ||
      (path_exists(path) && index_read(path, &index, NULL, p) && index.generation == 0))
    problem_set(p, "%s already holds other weights. Choose another folder", folder);
  else if (index.root && for_checkpoint != (index.training != NULL))
    problem_set(p, "%s holds %s, which this would destroy. Choose another folder", folder,
                for_checkpoint ? "exported weights" : "a checkpoint");
  json_decref(index.root);
  free(path);
  free(single);
  return index.generation;
}

/* The ranks of a job whose launcher has been killed take a second or two to notice, and end. */
bool folder_claim(const char *folder, file_lock **claim, problem *p) {
  enum { PAUSE_MILLISECONDS = 50, MOST_PAUSES = 60 };
  char *path = text_printf("%s/" LOCK_NAME, folder);
  label holder;
  file_lock *taken = lock_take(path, &holder);
  for (int pauses = 0; *holder.text && pauses < MOST_PAUSES; pauses++) {
    uv_sleep(PAUSE_MILLISECONDS);
    taken = lock_take(path, &holder);
  }
  lock_release(*claim);
  *claim = taken;
  free(path);
  return !*holder.text ||
         problem_set(p, "another job is saving to %s (%s). End it, or choose another folder",
                     folder, holder.text);
}
