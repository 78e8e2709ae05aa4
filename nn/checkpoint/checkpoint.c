/* Opening a checkpoint's folder, saving to it and restoring from it. */
#include "engine/graph/step_log.h"
#include "engine/handle.h"
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "engine/write.h"
#include "nn/checkpoint/contents.h"
#include "nn/checkpoint/disk/folder.h"
#include "runtime/process.h"

static gt_checkpoint *open_checkpoints;

static bool advance(const char *caller, gt_checkpoint *checkpoint, bool wait) {
  if (!checkpoint->writer)
    return true;
  writer_progress progress = writer_advance(caller, checkpoint->writer, wait);
  if (progress != WRITER_BUSY)
    checkpoint->writer = NULL;
  checkpoint->exists |= progress == WRITER_COMMITTED && saves_are_written();
  return progress != WRITER_FAILED;
}

static void finish_all(void) {
  for (gt_checkpoint *c = open_checkpoints; c; c = c->next) {
    advance("gt_finalize", c, true);
    lock_release(c->claim);
    c->claim = NULL;
  }
}

/* A forked child has none of the threads, and must not commit what its parent is writing. */
static void leave_saves_to_parent(void) {
  for (gt_checkpoint *c = open_checkpoints; c; c = c->next) {
    c->inherited = c->writer ? c->writer : c->inherited;
    c->writer = NULL;
  }
}

gt_checkpoint *gt_checkpoint_open(const char *folder) {
  const char *caller = "gt_checkpoint_open";
  if (!job_check_peers(caller) || !step_allows(caller) || !folder_prepare(caller, folder))
    return NULL;
  problem p = {0};
  int64_t generation = reads_for_all() ? folder_generation(folder, true, &p) : 0;
  share_from(0, &generation, sizeof generation);
  if (!problem_agree(caller, &p))
    return NULL;
  gt_checkpoint *checkpoint = checked_calloc(1, sizeof *checkpoint);
  *checkpoint = (gt_checkpoint){
      .folder = checked_strdup(folder), .exists = generation > 0, .next = open_checkpoints};
  open_checkpoints = checkpoint;
  if (!job_finish_saves)
    in_forked_children(leave_saves_to_parent);
  job_finish_saves = finish_all;
  return checkpoint;
}

bool gt_checkpoint_close(gt_checkpoint *checkpoint) {
  if (!checkpoint)
    return true;
  bool saved = advance("gt_checkpoint_close", checkpoint, true);
  gt_checkpoint **link = &open_checkpoints;
  while (*link != checkpoint)
    link = &(*link)->next;
  *link = checkpoint->next;
  lock_release(checkpoint->claim);
  contents_clear(checkpoint);
  free(checkpoint->folder);
  free(checkpoint);
  return saved;
}

bool gt_checkpoint_keep(gt_checkpoint *checkpoint, int saves) {
  const char *caller = "gt_checkpoint_keep";
  if (!checkpoint_check(caller, checkpoint))
    return false;
  if (saves < 1)
    return gt_fail("%s: the number of saves must be at least 1, not %d", caller, saves);
  checkpoint->keep = saves;
  return true;
}

bool gt_checkpoint_exists(const gt_checkpoint *checkpoint) {
  return checkpoint_check("gt_checkpoint_exists", checkpoint) && checkpoint->exists;
}

bool gt_checkpoint_poll(gt_checkpoint *checkpoint) {
  const char *caller = "gt_checkpoint_poll";
  return checkpoint_check(caller, checkpoint) && advance(caller, checkpoint, false);
}

bool gt_checkpoint_wait(gt_checkpoint *checkpoint) {
  const char *caller = "gt_checkpoint_wait";
  return checkpoint_check(caller, checkpoint) && advance(caller, checkpoint, true);
}

static bool start_saving(const char *caller, gt_checkpoint *checkpoint, const named_list *all) {
  set_contents contents = {
      outgoing_list(caller, all->items, all->count, checkpoint->weights.count, GT_DTYPE_DEFAULT),
      all->count, .keep = checkpoint->keep};
  if (!contents.tensors)
    return false;
  outgoing_agree(caller, contents.tensors, all->count);
  contents.training = training_record(&checkpoint->variables);
  checkpoint->writer = writer_start(caller, checkpoint->folder, &contents, &checkpoint->claim);
  json_decref(contents.training);
  free(contents.tensors);
  return checkpoint->writer != NULL;
}

bool gt_checkpoint_save(gt_checkpoint *checkpoint) {
  const char *caller = "gt_checkpoint_save";
  if (!checkpoint_check(caller, checkpoint) || !advance(caller, checkpoint, true))
    return false;
  named_list all = {0};
  gt_scope scope = gt_scope_begin();
  bool started =
      contents_list(caller, checkpoint, NULL, &all, NULL) && start_saving(caller, checkpoint, &all);
  gt_scope_end(scope);
  named_list_clear(&all);
  return started;
}

static bool restore_from(const char *caller, gt_checkpoint *checkpoint, const gt_weights *saved) {
  problem p = {0};
  if (!weights_training_is_intact(caller, saved))
    return false;
  if (!training_check(saved->index.training, &checkpoint->variables, &p))
    return gt_fail("%s: %s does not fit, so nothing was loaded: %s", caller, saved->path, p.text);
  named_list all = {0};
  handle_list to_zero = {0};
  gt_scope scope = gt_scope_begin();
  bool loaded = contents_list(caller, checkpoint, saved, &all, &to_zero) &&
                weights_load(caller, saved, all.items, all.count,
                             GT_OPTIONS(gt_load_options, .refuse_unused = true));
  for (int i = 0; loaded && i < to_zero.count; i++) {
    tensor *state = handle_peek(to_zero.items[i]);
    loaded = tensor_begin_write(caller, state) && launch_fill(caller, &state->value.local, 0);
  }
  gt_scope_end(scope);
  LIST_CLEAR(to_zero);
  named_list_clear(&all);
  if (loaded)
    training_restore(saved->index.training, &checkpoint->variables);
  return loaded;
}

bool gt_checkpoint_restore(gt_checkpoint *checkpoint) {
  const char *caller = "gt_checkpoint_restore";
  if (!checkpoint_check(caller, checkpoint) || !advance(caller, checkpoint, true))
    return false;
  if (!checkpoint->exists)
    return gt_fail("%s: %s holds no checkpoint", caller, checkpoint->folder);
  gt_weights *saved = weights_open(caller, checkpoint->folder, true);
  bool restored = saved && restore_from(caller, checkpoint, saved);
  gt_weights_close(saved);
  return restored;
}
