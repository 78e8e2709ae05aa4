/* Files of tokens, for training language models. docs/tokens.md has the formats. */
#ifndef GESTALT_TOKENS_H
#define GESTALT_TOKENS_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* A file that is mapped into memory, so only the parts that are read are loaded. It must not change
 * while it is open. None of these functions communicates. */
typedef struct gt_token_file gt_token_file;

typedef struct gt_token_file_options {
  size_t size;
  int bits; /* 16 or 32, the width of a token; taken from the header, or inferred from the start */
  /* The file is UTF-8 text, and each of its bytes is a token. It may then be compressed, or be a
   * folder of texts or a pipe. Those are read into memory, and a pipe can serve only one rank. */
  bool text;
} gt_token_file_options;

/* Opens a file of little-endian tokens, bare as nanoGPT writes them or after llm.c's header. Every
 * rank opens the file, so that all of them see any error.
 * @python data.TokenFile */
gt_token_file *gt_token_file_open(const char *path, const gt_token_file_options *options);
/* Local. Accepts NULL. */
void gt_token_file_close(gt_token_file *file);

/* Local. The number of tokens. */
int64_t gt_token_file_count(const gt_token_file *file);
/* Local. The width of a token in the file: 16 or 32, or 8 for a text. */
int gt_token_file_bits(const gt_token_file *file);
/* Local. Copies `count` tokens, from number `first` on, to `tokens`. All must be in the file.
 * @python data.TokenFile.read */
bool gt_token_file_read(const gt_token_file *file, int64_t first, int64_t count, int64_t *tokens);

GT_END_DECLS
#endif
