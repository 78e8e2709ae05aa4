#include "nn/checkpoint/format/format.h"

/* One pass that allocates nothing, so that text past a limit costs little. A header has an object
 * for each tensor, besides itself and its metadata. An index has a key for each, in its maps. */
static bool within_limits(const char *text, size_t size, problem *p) {
  int depth = 0;
  int values = 0;
  int objects = 0;
  int keys[MOST_JSON_DEPTH + 1] = {0}; /* of the object that is open at each depth */
  bool in_string = false;
  for (size_t i = 0; i < size; i++) {
    char c = text[i];
    if (in_string) {
      i += c == '\\';
      in_string = c != '"';
      continue;
    }
    bool opens = c == '{' || c == '[';
    in_string = c == '"';
    depth += opens - (depth > 0 && (c == '}' || c == ']'));
    values += opens || c == ',';
    objects += c == '{';
    if (depth > MOST_JSON_DEPTH)
      return problem_set(p, "its JSON nests deeper than the limit of %d", MOST_JSON_DEPTH);
    keys[depth] = opens ? 0 : keys[depth] + (c == ':');
    if (objects > MOST_TENSORS + 2 || keys[depth] > MOST_TENSORS + (depth == 1))
      return problem_set(p, "it lists more than the limit of %d tensors", MOST_TENSORS);
    if (values > MOST_JSON_VALUES)
      return problem_set(p, "its JSON has more than the limit of %d values", MOST_JSON_VALUES);
  }
  return true;
}

json_t *json_parse_object(const char *text, size_t size, problem *p) {
  if (size > MOST_JSON_BYTES) {
    problem_set(p, "its JSON has %zu bytes, and the limit is %d", size, MOST_JSON_BYTES);
    return NULL;
  }
  if (!within_limits(text, size, p))
    return NULL;
  json_error_t error;
  json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
  if (json_is_object(root))
    return root;
  if (root)
    problem_set(p, "its JSON is not an object");
  else
    problem_set(p, "its JSON is broken at byte %d: %s", error.position, error.text);
  json_decref(root);
  return NULL;
}
