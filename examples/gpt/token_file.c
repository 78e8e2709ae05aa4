#include "examples/gpt/token_file.h"

#include <stdio.h>
#include <string.h>

/* GPT-2's vocabulary, rounded up to a multiple of 64 for fast products, and Llama 3's. */
enum { VOCABULARY_OF_16_BITS = 50304, VOCABULARY_OF_32_BITS = 128256 };
enum { MESSAGE_BYTES = 4096 };

/* The library's errors name its options, where gpt's user has flags. The first match is taken. */
static const struct rewording {
  const char *from, *to;
} REWORDINGS[] = {{"gt_token_file_open: cannot use ", "cannot train on "},
                  {"gt_token_file_open: ", ""},
                  {"Give it a text", "Give --text a text"},
                  {"Give it a file", "Give --tokens a file"},
                  {"the option text", "--text"},
                  {"the option bits", "--token-bits"},
                  {"by default Gestalt reads", "--tokens reads"},
                  {"Gestalt reads", "gpt reads"},
                  {NULL}};

static bool begins_with(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

/* A phrase at the message's start is followed by the path, which is copied as it is. The rank at
 * its end is dropped, since gt_fail adds it again. */
static void fail_in_terms_of_flags(const char *error, const char *path) {
  char message[MESSAGE_BYTES] = "";
  const char *end = gt_world_size() > 1 ? strrchr(error, '(') - 1 : strchr(error, '\0');
  int length = 0;
  for (const char *at = error; at < end && length < MESSAGE_BYTES;) {
    const struct rewording *phrase = REWORDINGS;
    while (phrase->from && !begins_with(at, phrase->from))
      phrase++;
    if (!phrase->from) {
      message[length++] = *at++;
      continue;
    }
    const char *kept = at == error ? path : "";
    length +=
        snprintf(message + length, (size_t)(MESSAGE_BYTES - length), "%s%s", phrase->to, kept);
    at += strnlen(at, strlen(phrase->from) + strlen(kept));
  }
  gt_clear_error();
  gt_fail("%.*s", MESSAGE_BYTES, message);
}

static gt_token_file *open_tokens(const char *path, const gt_token_file_options *options) {
  const gt_error_mode mode = gt_set_error_mode(GT_ERRORS_RETURN);
  gt_token_file *tokens = gt_token_file_open(path, options);
  gt_set_error_mode(mode);
  if (!tokens)
    fail_in_terms_of_flags(gt_error(), path);
  return tokens;
}

token_file token_file_of_bytes(const char *path) {
  gt_token_file *tokens = open_tokens(path, GT_OPTIONS(gt_token_file_options, .text = true));
  return (token_file){path, tokens, TEXT_VOCABULARY};
}

token_file token_file_open(const char *path, int bits) {
  gt_token_file *tokens = open_tokens(path, GT_OPTIONS(gt_token_file_options, .bits = bits));
  return (token_file){path, tokens,
                      gt_token_file_bits(tokens) == 16 ? VOCABULARY_OF_16_BITS
                                                       : VOCABULARY_OF_32_BITS};
}
