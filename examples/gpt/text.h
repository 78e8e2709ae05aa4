/* A text file as batches of bytes. */
#ifndef EXAMPLES_GPT_TEXT_H
#define EXAMPLES_GPT_TEXT_H

#include "examples/gpt/model.h"

enum { TEXT_VOCABULARY = 256 };

typedef struct passage {
  const uint8_t *bytes;
  int64_t size;
} passage;

typedef struct text {
  passage training, validation; /* the last tenth is for validation */
  int64_t context;
  int64_t most_paragraphs; /* in any row, or 0 if paragraphs are not kept apart */
} text;

/* Every rank reads the file. With `pack`, a batch has the starts of its paragraphs. */
text text_open(const char *path, int64_t context, bool pack);
void text_close(text *t);

/* The loss of a model that knows only how often each byte occurs. */
double text_entropy(passage part);

/* Rows from random places in `part`, which are the same on any number of ranks. */
gpt_batch text_batch(const text *t, passage part, int64_t rows, gt_layout layout);

#endif
