/* Generating text. */
#ifndef EXAMPLES_GPT_SAMPLE_H
#define EXAMPLES_GPT_SAMPLE_H

#include "examples/gpt/model.h"

/* Draws tokens[given] to tokens[count - 1], to follow those before. Gradients must be off. Without
 * `cached`, the model reads its whole context again for every token, and draws the same ones. */
void sample_tokens(const gpt *model, int32_t *tokens, int64_t given, int64_t count,
                   double temperature, bool cached);

/* For a model of bytes: the prompt and `length` more bytes, made fit to print. The caller frees it.
 */
char *sample_text(const gpt *model, const char *prompt, int64_t length, double temperature);

#endif
