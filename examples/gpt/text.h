/* Files of tokens as batches. */
#ifndef EXAMPLES_GPT_TEXT_H
#define EXAMPLES_GPT_TEXT_H

#include "examples/gpt/model.h"
#include "examples/gpt/token_file.h"

/* `size` tokens of a file, from number `first` on. */
typedef struct excerpt {
  token_file file;
  int64_t first, size;
} excerpt;

/* An excerpt of each file, end to end. */
typedef struct passage {
  excerpt *excerpts;
  int64_t size;
} passage;

typedef struct text {
  int files;
  passage training, validation; /* the last tenth of each file is for validation */
  int64_t context;
  int64_t most_paragraphs; /* in any row, or 0 if paragraphs are not kept apart */
} text;

/* Takes over the files. With `pack`, which is for bytes, a batch has its paragraphs' starts. */
text text_open(const token_file *files, int count, int64_t context, bool pack);
void text_close(text *t);

/* The loss of a model that knows only how often each byte occurs. */
double text_entropy(passage part);

/* Deals `rows` rows from random places in `part` to the micro-batches. They are the same rows on
 * any number of ranks. */
void text_batch(const text *t, passage part, const gpt *model, int64_t rows, int micro_batches,
                gpt_batch *batches);

#endif
