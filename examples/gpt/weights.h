/* Hugging Face's GPT-2 weights, in this GPT. A path is a safetensors file or a model's folder. */
#ifndef EXAMPLES_GPT_WEIGHTS_H
#define EXAMPLES_GPT_WEIGHTS_H

#include "examples/gpt/model.h"

/* The name under which a checkpoint of gpt's keeps that number. */
#define GPT_HEADS_VARIABLE "the number of heads"

/* The sizes of the stored model. The tensors do not show the number of heads, so that comes from
 * config.json, or else from a checkpoint's variable. It is 0 if there is neither. */
gpt_config gpt_stored_config(const char *path);

/* Also takes weights that this GPT saved. The parameters need not have been initialised. */
bool gpt_load_weights(const gpt *model, const char *path);

#endif
