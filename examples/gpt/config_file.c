#include "examples/gpt/config_file.h"

#include "gestalt.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_BYTES = 1 << 16 };

#define SPACE " \t\r\n"

/* Each value stands between bars. */
static const struct setting {
  const char *key, *values;
} SETTINGS[] = {
    {"\"activation_function\"", "|\"gelu_new\"|\"gelu_pytorch_tanh\"|\"gelu_fast\"|"},
    {"\"layer_norm_epsilon\"", "|1e-05|1e-5|1.0e-5|1.0e-05|0.00001|"},
    {"\"scale_attn_weights\"", "|true|"},
    {"\"scale_attn_by_inverse_layer_idx\"", "|false|"},
    {"\"tie_word_embeddings\"", "|true|"},
};

/* The weights' path is the model's folder, or a file in it. */
static FILE *open_beside(const char *weights, char path[PATH_MAX]) {
  struct stat status;
  const char *slash = strrchr(weights, '/');
  if (!stat(weights, &status) && S_ISDIR(status.st_mode))
    snprintf(path, PATH_MAX, "%s/config.json", weights);
  else
    snprintf(path, PATH_MAX, "%.*sconfig.json", slash ? (int)(slash + 1 - weights) : 0, weights);
  return fopen(path, "r");
}

/* The settings of interest are plain values, whose keys stand nowhere else in the file. */
static const char *value_of(const char *text, const char *key) {
  const char *found = strstr(text, key);
  return found ? found + strlen(key) + strspn(found + strlen(key), ":" SPACE) : NULL;
}

static void check_setting(const char *path, const char *text, const struct setting *setting) {
  const char *value = value_of(text, setting->key);
  char between_bars[64];
  if (!value)
    return;
  const int length = (int)strcspn(value, ",}" SPACE);
  snprintf(between_bars, sizeof between_bars, "|%.*s|", length, value);
  if (!strstr(setting->values, between_bars))
    gt_fail("%s sets %s to %.*s, and gpt has only %.*s. To train it as a plain GPT-2 all the same, "
            "remove that setting",
            path, setting->key, length, value, (int)strcspn(setting->values + 1, "|"),
            setting->values + 1);
}

int64_t gpt_stated_heads(const char *weights_path) {
  char path[PATH_MAX];
  char text[MOST_BYTES];
  FILE *file = open_beside(weights_path, path);
  if (!file)
    return 0;
  text[fread(text, 1, sizeof text - 1, file)] = '\0';
  fclose(file);
  for (size_t i = 0; i < sizeof SETTINGS / sizeof *SETTINGS; i++)
    check_setting(path, text, &SETTINGS[i]);
  const char *value = value_of(text, "\"n_head\"");
  if (!value)
    return 0;
  const int64_t heads = strtoll(value, NULL, 10);
  if (heads < 1 || heads > INT_MAX) {
    gt_fail("%s: n_head must be a whole number, and at least 1", path);
    return 0;
  }
  return heads;
}
