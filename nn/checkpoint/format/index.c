/* A set's index: Hugging Face's "weight_map", and beside it a "gestalt" object that others skip. */
#include "nn/checkpoint/format/format.h"

#include <string.h>

/* An index cannot lead out of its folder. */
static bool check_map(json_t *map, const char *key, problem *p) {
  if (!json_is_object(map))
    return problem_set(p, "it has no \"%s\" object", key);
  const char *name = NULL;
  json_t *value = NULL;
  json_object_foreach(map, name, value) {
    const char *file = json_string_value(value);
    if (!file || !*file || strchr(file, '/') || !strcmp(file, ".") || !strcmp(file, ".."))
      return problem_set(p, "what it gives for \"%s\" is not the name of a file in its folder",
                         name);
  }
  return true;
}

static bool parse_own_part(const json_t *own, set_index *index, problem *p) {
  json_int_t version = json_integer_value(json_object_get(own, "format_version"));
  if (version > FORMAT_VERSION)
    return problem_set(p, "its format version is %lld, and this release reads up to %d. Upgrade",
                       version, FORMAT_VERSION);
  index->generation = json_integer_value(json_object_get(own, "generation"));
  if (version < 1 || index->generation < 1 || index->generation == INT64_MAX)
    return problem_set(p, "its \"gestalt\" object lacks a valid format_version or generation");
  index->training = json_object_get(own, "training");
  if (!index->training)
    return true;
  index->state_map = json_object_get(own, "state_map");
  return check_map(index->state_map, "state_map", p);
}

static bool parse_fields(set_index *index, problem *p) {
  const json_t *own = json_object_get(index->root, "gestalt");
  index->weight_map = json_object_get(index->root, "weight_map");
  if (own && !parse_own_part(own, index, p))
    return false;
  if (json_object_size(index->weight_map) + json_object_size(index->state_map) > MOST_TENSORS)
    return problem_set(p, "it lists more than the limit of %d tensors", MOST_TENSORS);
  const char *name = NULL;
  json_t *file = NULL;
  json_object_foreach(index->state_map, name, file) {
    if (json_object_get(index->weight_map, name))
      return problem_set(p, "it lists \"%s\" both as a weight and as state", name);
  }
  return check_map(index->weight_map, "weight_map", p);
}

bool index_parse(const char *text, size_t size, set_index *index, problem *p) {
  const size_t mark = size >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3) ? 3 : 0; /* an editor's */
  *index = (set_index){.root = json_parse_object(text + mark, size - mark, p)};
  if (index->root && parse_fields(index, p))
    return true;
  json_decref(index->root);
  *index = (set_index){0};
  return false;
}

bool index_write(const set_index *index, int64_t total_bytes, blob *text, problem *p) {
  json_t *own = json_pack("{si sI sO* sO*}", "format_version", FORMAT_VERSION, "generation",
                          (json_int_t)index->generation, "training", index->training, "state_map",
                          index->state_map);
  json_t *root = json_pack("{s{sI} sO so}", "metadata", "total_size", (json_int_t)total_bytes,
                           "weight_map", index->weight_map, "gestalt", own);
  size_t length = json_dumpb(root, NULL, 0, JSON_INDENT(1));
  *text = (blob){checked_calloc(length + 1, 1), length + 1};
  json_dumpb(root, text->data, length, JSON_INDENT(1));
  text->data[length] = '\n';
  json_decref(root);

  /* Nothing is written that could not be read. */
  set_index parsed;
  bool readable = index_parse(text->data, text->size, &parsed, p);
  json_decref(parsed.root);
  return readable;
}
