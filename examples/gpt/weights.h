/* Hugging Face's GPT-2 weights, in this GPT. A path is a safetensors file or a model's folder. */
#ifndef EXAMPLES_GPT_WEIGHTS_H
#define EXAMPLES_GPT_WEIGHTS_H

#include "examples/gpt/model.h"

/* The sizes of the stored model. The tensors do not show the number of heads, so with no
 * config.json this gives one for every 64 of the width, as each of OpenAI's models has. */
gpt_config gpt_stored_config(const char *path);

/* Also takes weights that this GPT saved. The parameters need not have been initialised. */
bool gpt_load_weights(const gpt *model, const char *path);

#endif
