/* The config.json that Hugging Face keeps beside a model's weights. */
#ifndef EXAMPLES_GPT_CONFIG_FILE_H
#define EXAMPLES_GPT_CONFIG_FILE_H

#include "examples/gpt/model.h"

#include <limits.h>
#include <stddef.h>

/* A number that a Llama's tensors do not show. A checkpoint keeps it under the same key. */
typedef struct llama_setting {
  const char *key; /* NULL ends the list */
  size_t offset;   /* of a double in gpt_config */
} llama_setting;

extern const llama_setting LLAMA_SETTINGS[];

static inline double *llama_setting_in(gpt_config *config, const llama_setting *which) {
  return (double *)(void *)((char *)config + which->offset);
}

/* The weights' path is the model's folder, or a file in it. */
void find_beside(const char *weights_path, const char *name, char path[PATH_MAX]);

/* Sets what the file states, if there is one. `is_llama` must be set already. A setting that this
 * model does not have is an error, since the weights would load and then compute something else. */
void gpt_read_config_file(const char *weights_path, gpt_config *config);

/* Writes the one that the model came with, if `weights_path` is not NULL and has one, or else a new
 * one. */
void gpt_write_config_file(const gpt_config *config, const char *weights_path, const char *folder);

struct json_t;
/* Takes over the value. */
void write_json(struct json_t *value, const char *folder, const char *name);

#endif
