#include "examples/gpt/token_file.h"

#include "examples/common/allocate.h"
#include "examples/common/job.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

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

static gt_token_file *open_text(const char *path) {
  return open_tokens(path, GT_OPTIONS(gt_token_file_options, .text = true));
}

/* Rank 0 reads it, and every rank keeps a copy in a file with no name. */
static gt_token_file *open_shared_pipe(const char *path) {
  const int64_t chunk = 1 << 20;
  gt_token_file *read = gt_rank() == 0 ? open_text(path) : NULL;
  const int64_t size = first_ranks_number(gt_token_file_count(read));
  int64_t *tokens = allocate(chunk, sizeof *tokens, "--text");
  FILE *copy = tmpfile();
  bool done = copy != NULL;
  for (int64_t at = 0; done && at < size; at += chunk) {
    const size_t count = (size_t)(size - at < chunk ? size - at : chunk);
    if (read)
      gt_token_file_read(read, at, (int64_t)count, tokens);
    gt_tensor shared = from_first_rank(tokens, (int64_t)count);
    gt_to_host(shared, GT_U8, tokens, count);
    gt_release(shared);
    done = fwrite(tokens, 1, count, copy) == count;
  }
  gt_token_file_close(read);
  free(tokens);
  char name[32] = "";
  if (done && !fflush(copy))
    snprintf(name, sizeof name, "/dev/fd/%d", fileno(copy));
  else
    gt_fail("cannot keep a copy of %s in /tmp: %s", path, strerror(errno));
  gt_token_file *file = open_text(name);
  if (copy)
    fclose(copy);
  return file;
}

/* Under mpirun, /dev/stdin is a pipe on rank 0 and a device on the others. */
token_file token_file_of_bytes(const char *path) {
  struct stat status;
  const bool is_shared = gt_world_size() > 1 && results_are_real() && !stat(path, &status) &&
                         !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
  return (token_file){path, is_shared ? open_shared_pipe(path) : open_text(path), TEXT_VOCABULARY};
}

token_file token_file_open(const char *path, int bits) {
  gt_token_file *tokens = open_tokens(path, GT_OPTIONS(gt_token_file_options, .bits = bits));
  return (token_file){path, tokens,
                      gt_token_file_bits(tokens) == 16 ? VOCABULARY_OF_16_BITS
                                                       : VOCABULARY_OF_32_BITS};
}
