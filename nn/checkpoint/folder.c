#include "nn/checkpoint/folder.h"

#include "engine/host_sharing.h"
#include "gestalt/job.h"
#include "nn/checkpoint/file.h"

#include <dirent.h>
#include <inttypes.h>
#include <regex.h>
#include <unistd.h>
#include <uv.h>

#define GENERATION_FILE "^(model|state)-[0-9]{5,}-of-[0-9]{5,}\\.save([0-9]+)\\.safetensors$"

char *generation_file_name(bool is_state, int number, int files, int64_t generation) {
  return text_printf("%s-%05d-of-%05d.save%" PRId64 ".safetensors", is_state ? "state" : "model",
                     number, files, generation);
}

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
  uint64_t token = uv_hrtime() ^ (uint64_t)getpid() << 40;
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

static int64_t read_generation(const char *folder, bool for_checkpoint, problem *p) {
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

bool folder_generation(const char *caller, const char *folder, bool for_checkpoint,
                       int64_t *generation) {
  problem p = {0};
  *generation = reads_for_all() ? read_generation(folder, for_checkpoint, &p) : 0;
  share_from(0, generation, sizeof *generation);
  return problem_agree(caller, &p);
}

/* Until the folder is flushed, a crash could bring back an index that needs the older files. */
void folder_sweep(const char *folder, int64_t generation) {
  regex_t ours;
  if (!folder_sync(folder, &(problem){0}) || regcomp(&ours, GENERATION_FILE, REG_EXTENDED))
    return;
  DIR *listing = opendir(folder);
  for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));) {
    regmatch_t groups[3];
    if (regexec(&ours, entry->d_name, 3, groups, 0) == 0 &&
        strtoll(entry->d_name + groups[2].rm_so, NULL, 10) != generation)
      unlinkat(dirfd(listing), entry->d_name, 0);
  }
  if (listing)
    closedir(listing);
  regfree(&ours);
}

bool folder_commit(const char *folder, int64_t generation, const blob *index, problem *p) {
  char *path = text_printf("%s/" INDEX_NAME, folder);
  char *draft = text_printf("%s.partial", path);
  open_file file;
  bool drafted = file_create(&file, draft, p) && file_append(&file, index->data, index->size, p) &&
                 file_finish(&file, p);
  file_close(&file);
  bool committed = drafted && file_rename(draft, path, p) && folder_sync(folder, p);
  unlink(draft);
  /* After a failed rename or flush either index may be the one on the disk, so both sets stay. */
  if (committed || !drafted)
    folder_sweep(folder, committed ? generation : generation - 1);
  free(path);
  free(draft);
  return committed;
}
