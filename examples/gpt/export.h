/* Writing the model as a folder that Hugging Face's transformers loads. */
#ifndef EXAMPLES_GPT_EXPORT_H
#define EXAMPLES_GPT_EXPORT_H

#include "examples/gpt/model.h"

/* `weights` is what the model started from, and `checkpoint` where it is saved. Either may be NULL.
 */

/* Ends the job unless the folder can take the model, so that no training is spent in vain. */
void gpt_check_export(const char *folder, const char *weights, const char *checkpoint);
/* The weights in f32, a config.json, and the tokenizer that lies beside `weights`. */
void gpt_export(const gpt *model, const char *folder, const char *weights);

#endif
