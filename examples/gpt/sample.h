/* Generating text. */
#ifndef EXAMPLES_GPT_SAMPLE_H
#define EXAMPLES_GPT_SAMPLE_H

#include "examples/gpt/model.h"

/* Draws tokens[1] to tokens[count - 1], to follow tokens[0]. Gradients must be off. Without
 * `cached`, the model reads its whole context again for every token, and draws the same ones. */
void sample_tokens(const gpt *model, int32_t *tokens, int64_t count, bool cached);

#endif
