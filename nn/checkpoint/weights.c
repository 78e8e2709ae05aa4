/* Opening stored weights. Rank 0 alone reads the index and the headers, and passes their bytes on:
 * so all ranks reach one verdict, and a large job does not read every header on every rank. */
#include "nn/checkpoint/weights.h"

#include "engine/host_sharing.h"
#include "engine/job.h"
#include "runtime/shape.h"

#include <string.h>

enum { MOST_HELD_FILES = 128, MOST_REREADS = 100 };

static void share_blob(blob *b) {
  share_from(0, &b->size, sizeof b->size);
  if (!b->data)
    b->data = checked_calloc(b->size, 1);
  share_from(0, b->data, b->size);
}

bool weights_open_file(const gt_weights *weights, int number, open_file *file, problem *p) {
  const stored_file *stored = &weights->files.items[number];
  return stored->held.descriptor >= 0 ? file_duplicate(file, &stored->held, p)
                                      : file_open(file, stored->path, p);
}

static void add_file(gt_weights *weights, char *path, const char *name, const json_t *map) {
  LIST_PUSH(weights->files, (stored_file){path, .held.descriptor = -1, .name = name, .map = map});
}

static void drop_files(gt_weights *weights) {
  for (int i = 0; i < weights->files.count; i++) {
    file_close(&weights->files.items[i].held);
    free(weights->files.items[i].path);
  }
  LIST_CLEAR(weights->files);
  json_decref(weights->index.root);
  weights->index = (set_index){0};
}

/* An open file can still be read after a later save has replaced it. Gives false if one could not
 * be opened, which is an error only once a rank needs it. */
static bool hold_files(gt_weights *weights) {
  bool all = true;
  for (int i = 0; weights->files.count <= MOST_HELD_FILES && i < weights->files.count; i++) {
    stored_file *file = &weights->files.items[i];
    if (!file_open(&file->held, file->path, &(problem){0})) {
      file_close(&file->held);
      all = false;
    }
  }
  return all;
}

static void read_header(gt_weights *weights, int number, blob *header, problem *p) {
  char start[64];
  open_file file;
  problem cause = {0};
  bool good = weights_open_file(weights, number, &file, p);
  size_t size = (size_t)min64(file.bytes, sizeof start);
  weights->files.items[number].bytes = file.bytes;
  if (good && file_read(&file, start, size, 0, p) &&
      (header_measure(start, size, file.bytes, &header->size, &cause) ||
       problem_set(p, "%s: %s", file.path, cause.text))) {
    header->data = checked_calloc(header->size, 1);
    file_read(&file, header->data, header->size, 0, p);
  }
  file_close(&file);
}

static bool list_file(const char *caller, gt_weights *weights, int number, stored_list *tensors) {
  stored_file *file = &weights->files.items[number];
  blob header = {0};
  problem p = {0};
  if (reads_for_all())
    read_header(weights, number, &header, &p);
  bool good = problem_agree(caller, &p);
  if (good) {
    share_blob(&header);
    share_from(0, &file->bytes, sizeof file->bytes);
    good = header_parse(header.data, header.size, file->bytes, tensors, &p) ||
           gt_fail("%s: %s: %s", caller, file->path, p.text);
  }
  free(header.data);
  return good;
}

/* Of a set's file, it takes only the tensors that the map says are there. */
static bool add_tensors(const char *caller, gt_weights *weights, int number) {
  const stored_file *file = &weights->files.items[number];
  stored_list found = {0};
  bool good = list_file(caller, weights, number, &found);
  for (int i = 0; i < found.count; i++) {
    stored_tensor *t = &found.items[i];
    const char *home = json_string_value(json_object_get(file->map, t->name));
    if (file->map && (!home || strcmp(home, file->name) != 0))
      continue;
    t->file = number;
    t->is_state = file->map && file->map == weights->index.state_map;
    LIST_PUSH(weights->tensors, *t);
    *t = (stored_tensor){0};
  }
  stored_list_clear(&found);
  return good;
}

static void add_files_of_map(gt_weights *weights, json_t *map) {
  char *folder = path_parent(weights->target);
  json_t *seen = json_object();
  const char *name = NULL;
  json_t *value = NULL;
  json_object_foreach(map, name, value) {
    const char *file = json_string_value(value);
    if (!json_object_get(seen, file))
      add_file(weights, text_printf("%s/%s", folder, file), file, map);
    json_object_set(seen, file, value);
  }
  json_decref(seen);
  free(folder);
}

static bool share_index(const char *caller, gt_weights *weights, bool with_state) {
  blob text = {0};
  problem p = {0};
  set_index *index = &weights->index;
  if (reads_for_all())
    index_read(weights->target, index, &text, &p);
  bool good = problem_agree(caller, &p);
  if (good)
    share_blob(&text);
  if (good && !index->root)
    index_parse(text.data, text.size, index, &p);
  free(text.data);
  if (!with_state)
    index->state_map = NULL;
  add_files_of_map(weights, index->weight_map);
  add_files_of_map(weights, index->state_map);
  return good;
}

/* A job that is saving there may remove the files just after the index has been read. */
static bool find_set(const char *caller, gt_weights *weights, bool with_state) {
  int64_t last_seen = 0;
  for (int rereads = 0; share_index(caller, weights, with_state); rereads++) {
    if (first_rank_where(!hold_files(weights)) < 0 || weights->index.generation == last_seen ||
        rereads == MOST_REREADS)
      return true;
    last_seen = weights->index.generation;
    drop_files(weights);
  }
  return false;
}

static bool find_single_file(gt_weights *weights) {
  add_file(weights, checked_strdup(weights->target), NULL, NULL);
  hold_files(weights);
  return true;
}

static bool map_is_true(const char *caller, const gt_weights *weights, json_t *map) {
  const char *name = NULL;
  json_t *file = NULL;
  json_object_foreach(map, name, file) {
    if (!weights_find(weights, name))
      return gt_fail("%s: %s: the index says that \"%s\" is in %s, which does not have it", caller,
                     weights->path, name, json_string_value(file));
  }
  return true;
}

/* Hugging Face names a variant model.fp16.safetensors, or model.safetensors.index.fp16.json. */
static label find_in_folder(const char *folder, problem *p) {
  static const char *const usual[] = {INDEX_NAME, SINGLE_NAME};
  label name = {""};
  for (int i = 0; i < 2 && !*name.text; i++) {
    char *candidate = text_printf("%s/%s", folder, usual[i]);
    if (path_exists(candidate))
      label_append(&name, "%s", usual[i]);
    free(candidate);
  }
  name_list variants = {0};
  if (!*name.text)
    folder_list(
        folder,
        "^model\\.([[:alnum:]_]+\\.safetensors|safetensors\\.index\\.[[:alnum:]_]+\\.json)$",
        &variants);
  if (variants.count == 1)
    label_append(&name, "%s", variants.items[0]);
  else if (variants.count > 1)
    problem_set(p, "the folder %s has both %s and %s. Give the path of one", folder,
                variants.items[0], variants.items[1]);
  else if (!*name.text)
    problem_set(p, "the folder %s has neither " INDEX_NAME " nor " SINGLE_NAME, folder);
  name_list_clear(&variants);
  return name;
}

/* The file or index that `path` stands for, as rank 0 sees it, or NULL. */
static char *locate(const char *caller, const char *path) {
  problem p = {0};
  label name = reads_for_all() && path_is_folder(path) ? find_in_folder(path, &p) : (label){""};
  if (!problem_agree(caller, &p))
    return NULL;
  share_from(0, &name, sizeof name);
  return text_printf("%s%s%s", path, *name.text ? "/" : "", name.text);
}

gt_weights *weights_open(const char *caller, const char *path, bool with_state) {
  if (!job_check(caller) || ((!path || !*path) && !gt_fail("%s: the path is empty", caller)))
    return NULL;
  char *target = locate(caller, path);
  if (!target)
    return NULL;
  gt_weights *weights = checked_calloc(1, sizeof *weights);
  weights->path = checked_strdup(path);
  weights->target = target;
  bool good = path_ends_in(target, ".json") ? find_set(caller, weights, with_state)
                                            : find_single_file(weights);
  for (int i = 0; good && i < weights->files.count; i++)
    good = add_tensors(caller, weights, i);
  if (weights->tensors.count > 0)
    qsort(weights->tensors.items, (size_t)weights->tensors.count, sizeof(stored_tensor),
          stored_by_name);
  if (good && map_is_true(caller, weights, weights->index.weight_map) &&
      map_is_true(caller, weights, weights->index.state_map))
    return weights;
  gt_weights_close(weights);
  return NULL;
}

gt_weights *gt_weights_open(const char *path) {
  return job_check_peers("gt_weights_open") ? weights_open("gt_weights_open", path, false) : NULL;
}

gt_weights *gt_weights_open_alone(const char *path) {
  set_acting_alone(true);
  gt_weights *weights = weights_open("gt_weights_open_alone", path, false);
  set_acting_alone(false);
  if (weights)
    weights->alone = true;
  return weights;
}

void gt_weights_close(gt_weights *weights) {
  if (!weights)
    return;
  drop_files(weights);
  stored_list_clear(&weights->tensors);
  free(weights->target);
  free(weights->path);
  free(weights);
}
