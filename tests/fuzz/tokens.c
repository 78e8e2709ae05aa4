/* Texts and token files. What is accepted is whole tokens, which end where the file does. */
#include "data/tokens/format.h"
#include "tests/fuzz/harness.h"

enum { HEADER_WORDS = 256, TOKEN_WORDS = 40 };

void add_seeds(void) {
  static const char text[] = "\xEF\xBB\xBFOne law.\r\n\r\nFor every op.";
  uint32_t file[HEADER_WORDS + TOKEN_WORDS] = {20240801, 7, TOKEN_WORDS};
  for (int i = 0; i < TOKEN_WORDS; i++)
    file[HEADER_WORDS + i] = 997 * i;
  add_seed(file, sizeof file);
  add_seed(file + HEADER_WORDS, TOKEN_WORDS * sizeof *file);
  memcpy(file, (uint32_t[]){20240520, 1, 2 * TOKEN_WORDS}, 3 * sizeof *file);
  add_seed(file, sizeof file);
  add_seed(text, strlen(text));
}

/* Gives how many bytes come before the tokens, or -1 for a refusal. */
static int64_t check(passage whole, passage tokens) {
  const bool refused = took_error();
  assert(refused == !tokens.data);
  if (refused)
    return -1;
  assert(tokens.size >= 0 && tokens.data >= whole.data);
  assert(tokens.data + tokens.size * tokens.width == whole.data + whole.size);
  assert(tokens.size == 0 || passage_token(tokens, tokens.size - 1) >> 8 * tokens.width == 0);
  return tokens.data - whole.data;
}

static bool is_plain_text(const char *data, size_t size) {
  for (size_t i = 0; i < size; i++)
    if ((uint8_t)data[i] < ' ' && data[i] != '\n')
      return false;
  return size > 0;
}

void try_input(const char *data, size_t size) {
  const passage whole = {(const uint8_t *)data, (int64_t)size, 1};
  const int64_t mark = check(whole, find_text("file", whole));
  assert(mark <= 0 || (mark == 3 && !memcmp(data, "\xEF\xBB\xBF", 3)));

  const passage guessed = find_tokens("file", whole, 0);
  const int64_t header = check(whole, guessed);
  assert(header <= 0 || header == HEADER_WORDS * sizeof(uint32_t));
  assert(header < 0 || !is_plain_text(data, size));
  for (int bits = 16; bits <= 32; bits += 16) {
    const passage stated = find_tokens("file", whole, bits);
    const int64_t skipped = check(whole, stated);
    assert(skipped < 0 || 8 * stated.width == bits);
    assert(header < 0 || 8 * guessed.width != bits || skipped == header);
  }
}
