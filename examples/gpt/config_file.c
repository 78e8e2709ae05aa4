#include "examples/gpt/config_file.h"

#include "gestalt.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

/* The values that this GPT computes with. Hugging Face has three names for one GELU. */
static const char SETTINGS[] =
    "{\"activation_function\": [\"gelu_new\", \"gelu_pytorch_tanh\", \"gelu_fast\"],"
    " \"layer_norm_epsilon\": [1e-5],"
    " \"scale_attn_weights\": [true],"
    " \"scale_attn_by_inverse_layer_idx\": [false],"
    " \"tie_word_embeddings\": [true]}";

/* The weights' path is the model's folder, or a file in it. */
static void find_beside(const char *weights, char path[PATH_MAX]) {
  struct stat status;
  const char *slash = strrchr(weights, '/');
  if (!stat(weights, &status) && S_ISDIR(status.st_mode))
    snprintf(path, PATH_MAX, "%s/config.json", weights);
  else
    snprintf(path, PATH_MAX, "%.*sconfig.json", slash ? (int)(slash + 1 - weights) : 0, weights);
}

/* NULL if there is no such file. */
static json_t *read_object(const char *path) {
  char mark[4] = "";
  json_error_t error;
  FILE *file = fopen(path, "r");
  if (!file && errno != ENOENT)
    gt_fail("cannot open %s: %s", path, strerror(errno));
  if (!file)
    return NULL;
  if (!fgets(mark, sizeof mark, file) || strcmp(mark, "\xEF\xBB\xBF") != 0)
    rewind(file);
  json_t *root = json_loadf(file, JSON_DECODE_INT_AS_REAL, &error);
  fclose(file);
  if (!root)
    gt_fail("%s is not JSON in UTF-8: at line %d, %s", path, error.line, error.text);
  else if (!json_is_object(root))
    gt_fail("%s is not a JSON object", path);
  return root;
}

static void check_setting(const char *path, const char *key, const json_t *value,
                          const json_t *allowed) {
  const size_t format = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
  for (size_t i = 0; i < json_array_size(allowed); i++)
    if (json_equal(value, json_array_get(allowed, i)))
      return;
  char *theirs = json_dumps(value, format);
  char *ours = json_dumps(json_array_get(allowed, 0), format);
  gt_fail("%s sets \"%s\" to %s, and gpt has only %s. To train it as a plain GPT-2 all the same, "
          "remove that setting",
          path, key, theirs, ours);
  free(theirs);
  free(ours);
}

static int64_t read_heads(const char *path, const json_t *value) {
  const double heads = json_number_value(value);
  if (heads >= 1 && heads <= INT_MAX && heads == floor(heads))
    return (int64_t)heads;
  if (value)
    gt_fail("%s: n_head must be a whole number, and at least 1", path);
  return 0;
}

int64_t gpt_stated_heads(const char *weights_path) {
  char path[PATH_MAX];
  find_beside(weights_path, path);
  json_t *config = read_object(path);
  json_t *settings = json_loads(SETTINGS, 0, NULL);
  const char *key = NULL;
  json_t *allowed = NULL;
  json_object_foreach(settings, key, allowed) {
    if (json_object_get(config, key))
      check_setting(path, key, json_object_get(config, key), allowed);
  }
  const int64_t heads = read_heads(path, json_object_get(config, "n_head"));
  json_decref(settings);
  json_decref(config);
  return heads;
}
