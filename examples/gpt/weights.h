/* Hugging Face's weights of a GPT-2 or a Llama, or this program's own, in this model. A path is a
 * safetensors file or a model's folder. */
#ifndef EXAMPLES_GPT_WEIGHTS_H
#define EXAMPLES_GPT_WEIGHTS_H

#include "examples/gpt/model.h"

/* The name under which a checkpoint of gpt's keeps that number. */
#define GPT_HEADS_VARIABLE "the number of heads"

/* The stored model. What the tensors do not show comes from config.json, or else from a
 * checkpoint's variables. A GPT-2's number of heads is 0 if there is neither. */
gpt_config gpt_stored_config(const char *path);

/* The parameters need not have been initialised. */
bool gpt_load_weights(const gpt *model, const char *path);

#endif
