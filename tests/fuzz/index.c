/* A set's index. An accepted one names only files in its folder, and survives being rewritten. */
#include "nn/checkpoint/format/format.h"
#include "tests/fuzz/harness.h"

static void add_index(const set_index *index) {
  blob text;
  index_write(index, 8, &text, &(problem){0});
  add_seed(text.data, text.size);
  free(text.data);
}

void add_seeds(void) {
  static const char foreign[] = "{\"weight_map\": {\"a\": \"f\", \"b\": \"..f\"}}";
  set_index index = {.weight_map = json_pack("{ss ss}", "a", "f", "\"\\\n\xc3\xa9", "g"),
                     .generation = INT64_MAX - 1};
  add_seed(foreign, strlen(foreign));
  add_index(&index);
  index.generation = 1;
  index.state_map = json_pack("{ss}", "b", "h");
  index.training = json_pack("{s{si sf} s{ss si s[i]}}", "variables", "step", 3, "best", 0.1,
                             "random", "seed", "7", "draws", 2, "local_draws", 0);
  add_index(&index);
  json_decref(index.weight_map);
  json_decref(index.state_map);
  json_decref(index.training);
}

static void check_map(json_t *map, const json_t *other) {
  const char *name = NULL;
  json_t *value = NULL;
  json_object_foreach(map, name, value) {
    const char *file = json_string_value(value);
    assert(file && strlen(file) == json_string_length(value) && !strchr(file, '/'));
    assert(strlen(file) > 2 || file[strspn(file, ".")]);
    assert(!json_object_get(other, name));
  }
}

static bool are_same(const json_t *a, const json_t *b) {
  return a == b || json_equal(a, b);
}

static void check_rewriting(set_index index) {
  blob text;
  set_index again;
  problem p = {0};
  index.generation += !index.generation;
  index_write(&index, 0, &text, &p);
  index_parse(text.data, text.size, &again, &p);
  assert(!problem_exists(&p) && again.generation == index.generation);
  assert(are_same(again.weight_map, index.weight_map));
  assert(are_same(again.state_map, index.state_map) && are_same(again.training, index.training));
  json_decref(again.root);
  free(text.data);
}

void try_input(const char *data, size_t size) {
  set_index index;
  problem p = {0};
  const bool accepted = index_parse(data, size, &index, &p);
  assert(accepted != problem_exists(&p) && accepted == (index.root != NULL));
  if (!accepted)
    return;
  assert(json_is_object(index.weight_map) && !index.training == !index.state_map);
  assert(index.generation >= 0 && index.generation < INT64_MAX);
  check_map(index.weight_map, index.state_map);
  check_map(index.state_map, index.weight_map);
  check_rewriting(index);
  json_decref(index.root);
}
