/* Opening stored weights. Rank 0 alone reads the index and the headers, and passes their bytes on:
 * so all ranks reach one verdict, and a large job does not open every file from every rank. */
#include "nn/checkpoint/weights.h"

#include "engine/host_sharing.h"
#include "engine/job.h"
#include "nn/checkpoint/file.h"
#include "runtime/shape.h"

#include <string.h>

static void share_blob(blob *b) {
  share_from(0, &b->size, sizeof b->size);
  if (!b->data)
    b->data = checked_calloc(b->size, 1);
  share_from(0, b->data, b->size);
}

static void read_header(const char *path, blob *header, int64_t *file_bytes, problem *p) {
  char start[64];
  open_file file;
  problem cause = {0};
  bool good = file_open(&file, path, p);
  size_t size = (size_t)min64(file.bytes, sizeof start);
  *file_bytes = file.bytes;
  if (good && file_read(&file, start, size, 0, p) &&
      (header_measure(start, size, file.bytes, &header->size, &cause) ||
       problem_set(p, "%s: %s", path, cause.text))) {
    header->data = checked_calloc(header->size, 1);
    file_read(&file, header->data, header->size, 0, p);
  }
  file_close(&file);
}

static bool list_file(const char *caller, stored_file *file, stored_list *tensors) {
  blob header = {0};
  problem p = {0};
  if (reads_for_all())
    read_header(file->path, &header, &file->bytes, &p);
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

static bool add_single_file(const char *caller, gt_weights *weights, const char *path) {
  LIST_PUSH(weights->files, (stored_file){checked_strdup(path)});
  return list_file(caller, weights->files.items, &weights->tensors);
}

/* Takes those of the file's tensors that the map says are there. */
static bool add_set_file(const char *caller, gt_weights *weights, const char *folder,
                         const char *name, const json_t *map) {
  const int number = weights->files.count;
  stored_list found = {0};
  LIST_PUSH(weights->files, (stored_file){text_printf("%s/%s", folder, name)});
  bool good = list_file(caller, &weights->files.items[number], &found);
  for (int i = 0; i < found.count; i++) {
    stored_tensor *t = &found.items[i];
    const char *home = json_string_value(json_object_get(map, t->name));
    if (!home || strcmp(home, name) != 0)
      continue;
    t->file = number;
    t->is_state = map == weights->index.state_map;
    LIST_PUSH(weights->tensors, *t);
    t->name = NULL;
  }
  stored_list_clear(&found);
  return good;
}

static bool add_map(const char *caller, gt_weights *weights, const char *folder, json_t *map) {
  json_t *seen = json_object();
  const char *name = NULL;
  json_t *value = NULL;
  bool good = true;
  json_object_foreach(map, name, value) {
    const char *file = json_string_value(value);
    if (good && !json_object_get(seen, file))
      good = add_set_file(caller, weights, folder, file, map);
    json_object_set(seen, file, value);
  }
  json_decref(seen);
  return good;
}

static bool add_set(const char *caller, gt_weights *weights, const char *path, bool with_state) {
  blob text = {0};
  problem p = {0};
  set_index *index = &weights->index;
  if (reads_for_all())
    index_read(path, index, &text, &p);
  bool good = problem_agree(caller, &p);
  if (good)
    share_blob(&text);
  if (good && !index->root)
    index_parse(text.data, text.size, index, &p);
  free(text.data);
  if (!with_state)
    index->state_map = NULL;
  char *folder = path_parent(path);
  good = good && add_map(caller, weights, folder, index->weight_map) &&
         add_map(caller, weights, folder, index->state_map);
  free(folder);
  return good;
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

/* The file or index that `path` stands for, as rank 0 sees it, or NULL. */
static char *locate(const char *caller, const char *path) {
  static const char *const suffixes[] = {"", "/" INDEX_NAME, "/" SINGLE_NAME, NULL};
  int choice = reads_for_all() && path_is_folder(path);
  for (bool found = choice == 0; !found && suffixes[choice]; choice += !found) {
    char *candidate = text_printf("%s%s", path, suffixes[choice]);
    found = path_exists(candidate);
    free(candidate);
  }
  share_from(0, &choice, sizeof choice);
  if (suffixes[choice])
    return text_printf("%s%s", path, suffixes[choice]);
  gt_fail("%s: the folder %s has neither " INDEX_NAME " nor " SINGLE_NAME, caller, path);
  return NULL;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const stored_tensor *)a)->name, ((const stored_tensor *)b)->name);
}

gt_weights *weights_open(const char *caller, const char *path, bool with_state) {
  if (!job_check(caller) || ((!path || !*path) && !gt_fail("%s: the path is empty", caller)))
    return NULL;
  char *target = locate(caller, path);
  if (!target)
    return NULL;
  gt_weights *weights = checked_calloc(1, sizeof *weights);
  weights->path = checked_strdup(path);
  bool good = path_ends_in(target, ".json") ? add_set(caller, weights, target, with_state)
                                            : add_single_file(caller, weights, target);
  free(target);
  if (weights->tensors.count > 0)
    qsort(weights->tensors.items, (size_t)weights->tensors.count, sizeof(stored_tensor), by_name);
  if (good && map_is_true(caller, weights, weights->index.weight_map) &&
      map_is_true(caller, weights, weights->index.state_map))
    return weights;
  gt_weights_close(weights);
  return NULL;
}

gt_weights *gt_weights_open(const char *path) {
  return weights_open("gt_weights_open", path, false);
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
  for (int i = 0; i < weights->files.count; i++)
    free(weights->files.items[i].path);
  free(weights->files.items);
  stored_list_clear(&weights->tensors);
  json_decref(weights->index.root);
  free(weights->path);
  free(weights);
}

bool weights_check(const char *caller, const gt_weights *weights) {
  if (!weights)
    gt_fail("%s: the weights are NULL", caller);
  return weights && job_check(caller);
}

const stored_tensor *weights_find(const gt_weights *weights, const char *name) {
  if (!name || weights->tensors.count == 0)
    return NULL;
  return bsearch(&(stored_tensor){.name = (char *)name}, weights->tensors.items,
                 (size_t)weights->tensors.count, sizeof(stored_tensor), by_name);
}

int gt_weights_count(const gt_weights *weights) {
  return weights_check("gt_weights_count", weights) ? weights->tensors.count : 0;
}

const char *gt_weights_name(const gt_weights *weights, int index) {
  if (!weights_check("gt_weights_name", weights))
    return NULL;
  if (index >= 0 && index < weights->tensors.count)
    return weights->tensors.items[index].name;
  gt_fail("gt_weights_name: there is no tensor %d among %d", index, weights->tensors.count);
  return NULL;
}

bool gt_weights_find(const gt_weights *weights, const char *name, gt_shape *shape,
                     gt_dtype *dtype) {
  const stored_tensor *t =
      weights_check("gt_weights_find", weights) ? weights_find(weights, name) : NULL;
  if (t && shape)
    *shape = t->shape;
  if (t && dtype)
    *dtype = t->dtype;
  return t != NULL;
}
