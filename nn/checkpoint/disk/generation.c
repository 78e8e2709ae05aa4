/* Locks keep other jobs out of a folder, but nothing here relies on them.
 *
 * A save makes an empty draft of its index before any other file, and commits by renaming that
 * draft. It also removes every other draft as it begins, so those saves can never commit. A sweep
 * lists the files, then checks that no other save has a draft, and only then reads the indexes. A
 * listed file that those do not name will therefore never be needed.
 *
 * That holds because no file name is used twice. The first attempt at a generation leaves a marker,
 * which stays until the folder has reached that generation. A later attempt finds the marker, and
 * adds a random token to its names. The first does not, so that a deterministic run saves the same
 * bytes each time. */
#include "nn/checkpoint/disk/generation.h"

#include "nn/checkpoint/disk/file.h"
#include "nn/checkpoint/disk/folder.h"
#include "runtime/shape.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define TENSORS_FILE                                                                               \
  "^(model|state)-[0-9]{5,}-of-[0-9]{5,}\\.save[0-9]+(\\.[0-9a-f]{8})?\\.safetensors$"
#define KEPT_INDEX "^save[1-9][0-9]{0,17}\\.index\\.json$"
#define ANY_INDEX "\\.index\\.json$"
#define ANY_DRAFT "^model\\.safetensors\\.index\\.json(\\.[0-9a-f]{8}(\\.kept)?)?\\.partial$"
#define ANY_MARKER "^\\.save[0-9]{1,18}\\.begun$"

static label token_text(const generation *g) {
  label text = {""};
  label_append(&text, ".%08" PRIx32, g->token);
  return text;
}

char *generation_file_name(const generation *g, bool is_state, int number, int files) {
  return text_printf("%s-%05d-of-%05d.save%" PRId64 "%s.safetensors", is_state ? "state" : "model",
                     number, files, g->number, g->is_first_attempt ? "" : token_text(g).text);
}

/* The second draft is for the copy of the index that is being replaced. */
static char *draft_path(const char *folder, const generation *g, bool of_kept) {
  return text_printf("%s/" INDEX_NAME "%s%s.partial", folder, token_text(g).text,
                     of_kept ? ".kept" : "");
}

static bool has_draft(const char *folder, const generation *g) {
  char *draft = draft_path(folder, g, false);
  const bool exists = path_exists(draft);
  free(draft);
  return exists;
}

static bool is_only_save(const char *folder, const generation *g) {
  name_list drafts = {0};
  bool alone = folder_list(folder, ANY_DRAFT, &drafts);
  for (int i = 0; i < drafts.count; i++)
    alone &= strstr(drafts.items[i], token_text(g).text) != NULL;
  name_list_clear(&drafts);
  return alone;
}

/* It takes any quoted text for a name, so that even a damaged index protects what it can. */
static bool spare_files_of(const char *folder, const char *index, json_t *doomed) {
  char *path = text_printf("%s/%s", folder, index);
  blob text = {0};
  const bool known = !path_exists(path) || file_read_text(path, &text, &(problem){0});
  for (size_t start = 0, end = 0; end < text.size; end++) {
    if (text.data[end] != '"')
      continue;
    text.data[end] = 0;
    json_object_del(doomed, text.data + start);
    start = end + 1;
  }
  free(text.data);
  free(path);
  return known;
}

/* The current index is read first, since it becomes one of the others when it is replaced. Until
 * the folder is flushed, a crash could bring back an index that needs the files. What cannot be
 * removed is left for the next time. */
static void sweep(const char *folder, const generation *g) {
  name_list files = {0};
  name_list indexes = {0};
  json_t *doomed = json_object();
  folder_list(folder, TENSORS_FILE, &files);
  for (int i = 0; i < files.count; i++)
    json_object_set_new(doomed, files.items[i], json_null());
  bool sure = is_only_save(folder, g) && spare_files_of(folder, INDEX_NAME, doomed) &&
              folder_list(folder, ANY_INDEX, &indexes);
  for (int i = 0; sure && i < indexes.count && json_object_size(doomed) > 0; i++)
    sure = spare_files_of(folder, indexes.items[i], doomed);
  sure = sure && json_object_size(doomed) > 0 && folder_sync(folder, &(problem){0});
  for (int i = 0; sure && i < files.count; i++)
    if (json_object_get(doomed, files.items[i]))
      folder_remove(folder, files.items[i]);
  json_decref(doomed);
  name_list_clear(&files);
  name_list_clear(&indexes);
}

/* Of a kept index or a marker. */
static int64_t number_in(const char *name) {
  return strtoll(name + strcspn(name, "0123456789"), NULL, 10);
}

static int newest_first(const void *left, const void *right) {
  const int64_t a = number_in(*(char *const *)left);
  const int64_t b = number_in(*(char *const *)right);
  return (a < b) - (a > b);
}

static name_list list_kept(const char *folder) {
  name_list kept = {0};
  folder_list(folder, KEPT_INDEX, &kept);
  if (kept.count > 0)
    qsort(kept.items, (size_t)kept.count, sizeof *kept.items, newest_first);
  return kept;
}

static bool make_draft(const char *folder, const generation *g, bool of_kept, problem *p) {
  char *path = draft_path(folder, g, of_kept);
  open_file file;
  const bool made = file_create(&file, path, p);
  file_close(&file);
  free(path);
  return made;
}

static void remove_drafts(const char *folder, const generation *g, bool own) {
  name_list drafts = {0};
  folder_list(folder, ANY_DRAFT, &drafts);
  for (int i = 0; i < drafts.count; i++)
    if ((strstr(drafts.items[i], token_text(g).text) != NULL) == own)
      folder_remove(folder, drafts.items[i]);
  name_list_clear(&drafts);
}

/* If the draft has gone, another job may have committed this generation and removed its marker. */
static bool mark_first_attempt(const char *folder, const generation *g) {
  char *marker = text_printf("%s/.save%" PRId64 ".begun", folder, g->number);
  const bool is_first = file_make_if_absent(marker) && has_draft(folder, g);
  free(marker);
  return is_first;
}

/* After a user has gone back to an older save, another index may still name such files. */
static bool names_are_free(const char *folder, const generation *g) {
  char *pattern = text_printf("\\.save%" PRId64 "\\.safetensors$", g->number);
  name_list files = {0};
  const bool are_free = folder_list(folder, pattern, &files) && files.count == 0;
  name_list_clear(&files);
  free(pattern);
  return are_free;
}

bool generation_begin(const char *folder, bool for_checkpoint, generation *g, problem *p) {
  g->token = (uint32_t)random_token();
  if (!make_draft(folder, g, false, p) || (g->keep > 1 && !make_draft(folder, g, true, p)))
    return false;
  remove_drafts(folder, g, false);
  /* The current save may be an older one that a user has brought back. */
  const int64_t current = folder_generation(folder, for_checkpoint, p);
  if (problem_exists(p))
    return false;
  name_list kept = list_kept(folder);
  g->number = max64(current, kept.count ? number_in(kept.items[0]) : 0) + 1;
  name_list_clear(&kept);
  g->is_first_attempt = mark_first_attempt(folder, g) && names_are_free(folder, g);
  sweep(folder, g);
  return true;
}

static bool publish(const char *folder, const generation *g, bool of_kept, const blob *text,
                    const char *name, problem *p) {
  char *draft = draft_path(folder, g, of_kept);
  char *path = text_printf("%s/%s", folder, name);
  problem cause = {0};
  open_file file;
  const bool renamed = file_reopen(&file, draft, &cause) &&
                       file_append(&file, text->data, text->size, &cause) &&
                       file_finish(&file, &cause) && file_rename(draft, path, &cause);
  file_close(&file);
  if (!renamed && !path_exists(draft))
    problem_set(p,
                "the save was dropped, since another began in %s before it was done, or the "
                "folder was cleared. Give each job a folder of its own",
                folder);
  else if (!renamed)
    problem_set(p, "%s", cause.text);
  free(draft);
  free(path);
  return renamed && folder_sync(folder, p);
}

static bool keep_current(const char *folder, const generation *g, problem *p) {
  char *path = text_printf("%s/" INDEX_NAME, folder);
  set_index index = {0};
  blob text = {0};
  bool kept = !path_exists(path);
  if (!kept && index_read(path, &index, &text, p)) {
    char *name = text_printf("save%" PRId64 ".index.json", index.generation);
    kept = publish(folder, g, true, &text, name, p);
    free(name);
  }
  json_decref(index.root);
  free(text.data);
  free(path);
  return kept;
}

/* Removes the indexes that are no longer kept, and the markers that are no longer needed. */
static void forget_older(const char *folder, const generation *g) {
  name_list kept = list_kept(folder);
  name_list markers = {0};
  for (int64_t i = g->keep - 1; g->keep > 0 && i < kept.count; i++)
    folder_remove(folder, kept.items[i]);
  folder_list(folder, ANY_MARKER, &markers);
  for (int i = 0; i < markers.count; i++)
    if (number_in(markers.items[i]) <= g->number)
      folder_remove(folder, markers.items[i]);
  name_list_clear(&kept);
  name_list_clear(&markers);
}

bool generation_commit(const char *folder, const generation *g, const blob *index, problem *p) {
  const bool committed = (g->keep <= 1 || keep_current(folder, g, p)) &&
                         publish(folder, g, false, index, INDEX_NAME, p);
  if (committed) {
    forget_older(folder, g);
    sweep(folder, g);
  } else if (has_draft(folder, g)) {
    /* Otherwise the rename may have been done but not flushed, and then both saves must stay. */
    generation_abandon(folder, g);
  }
  return committed;
}

void generation_abandon(const char *folder, const generation *g) {
  remove_drafts(folder, g, true);
  sweep(folder, g);
}
