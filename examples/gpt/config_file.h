/* The config.json that Hugging Face keeps beside a model's weights. */
#ifndef EXAMPLES_GPT_CONFIG_FILE_H
#define EXAMPLES_GPT_CONFIG_FILE_H

#include <stdint.h>

/* Its number of heads, or 0 if no such file states it. A setting that this GPT does not have is an
 * error, since the weights would load and then compute something else. */
int64_t gpt_stated_heads(const char *weights_path);

#endif
