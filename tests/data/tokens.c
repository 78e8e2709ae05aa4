#include "tests/data/files.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define WITH(...) GT_OPTIONS(gt_token_file_options, __VA_ARGS__)

enum { TOKENS = 100, HEADER_WORDS = 256 };

static int64_t token_number(int64_t at, int bits) {
  return at * 1283 % (bits == 16 ? 50257 : 128256);
}

/* With a `magic` of 0 the file has no header. */
static void write_tokens(const char *path, int bits, uint32_t magic, uint32_t version) {
  const uint32_t header[HEADER_WORDS] = {magic, version, TOKENS};
  FILE *file = fopen(path, "w");
  fwrite(header, 1, magic ? sizeof header : 0, file);
  for (int at = 0; at < TOKENS; at++)
    fwrite(&(int64_t){token_number(at, bits)}, 1, (size_t)bits / 8, file);
  CHECK(fclose(file) == 0);
}

static void every_range_of_every_format_is_read(void **state) {
  const struct {
    int bits;
    uint32_t magic, version;
  } formats[] = {{16}, {32}, {16, 20240520, 1}, {32, 20240801, 7}};
  for (int i = 0; i < COUNT_OF(formats); i++) {
    write_tokens("tokens", formats[i].bits, formats[i].magic, formats[i].version);
    gt_token_file *file = gt_token_file_open("tokens", NULL);
    CHECK_EQUAL(gt_token_file_count(file), TOKENS);
    CHECK_EQUAL(gt_token_file_bits(file), formats[i].bits);
    for (int first = 0; first <= TOKENS; first++) {
      for (int count = 0; first + count <= TOKENS; count++) {
        int64_t tokens[TOKENS + 1];
        tokens[count] = -1;
        CHECK(gt_token_file_read(file, first, count, tokens) && tokens[count] == -1);
        for (int at = 0; at < count; at++)
          CHECK_EQUAL(tokens[at], token_number(first + at, formats[i].bits));
      }
    }
    gt_token_file_close(file);
  }
}

static void tokens_are_unsigned(void **state) {
  const gt_token_file_options *options[] = {WITH(.text = true), WITH(.bits = 16), WITH(.bits = 32)};
  write_text("ones", "\xFF\xFF\xFF\xFF");
  for (int i = 0; i < COUNT_OF(options); i++) {
    gt_token_file *file = gt_token_file_open("ones", options[i]);
    int64_t token = 0;
    CHECK(gt_token_file_read(file, 0, 1, &token));
    CHECK_EQUAL(token, (INT64_C(1) << (8 << i)) - 1);
    gt_token_file_close(file);
  }
}

static void a_text_is_its_bytes_after_the_byte_order_mark(void **state) {
  int64_t tokens[3];
  write_text("text", "\xEF\xBB\xBFné");
  gt_token_file *file = gt_token_file_open("text", WITH(.text = true));
  CHECK_EQUAL(gt_token_file_count(file), 3);
  CHECK_EQUAL(gt_token_file_bits(file), 8);
  CHECK(gt_token_file_read(file, 0, 3, tokens));
  CHECK(!memcmp(tokens, (int64_t[]){'n', 0xC3, 0xA9}, sizeof tokens));
  gt_token_file_close(file);
}

static void a_range_outside_the_file_is_refused(void **state) {
  const int64_t ranges[][2] = {
      {-1, 1},        {0, -1},        {TOKENS, 1},           {TOKENS + 1, 0},
      {1, INT64_MAX}, {INT64_MAX, 1}, {INT64_MIN, INT64_MIN}};
  int64_t token = 0;
  write_tokens("tokens", 16, 0, 0);
  gt_token_file *file = gt_token_file_open("tokens", NULL);
  for (int i = 0; i < COUNT_OF(ranges); i++)
    CHECK_REFUSED(gt_token_file_read(file, ranges[i][0], ranges[i][1], &token), "*file has 100*");
  CHECK_REFUSED(gt_token_file_read(file, 0, 1, NULL), "*buffer is NULL*");
  CHECK_REFUSED(gt_token_file_read(NULL, 0, 1, &token), "*NULL is not an open*");
  gt_token_file_close(file);
}

static void a_refusal_names_the_file_and_the_option(void **state) {
  write_tokens("headed", 16, 20240520, 1);
  write_text("prose", "An even text.\n");
  write_text("empty", "");
  CHECK(mkfifo("pipe", 0600) == 0);
  CHECK_REFUSED(gt_token_file_open(NULL, NULL), "*path is NULL*");
  CHECK_REFUSED(gt_token_file_open("missing", NULL), "*missing: No such file*");
  CHECK_REFUSED(gt_token_file_open("empty", NULL), "*empty: it is empty*");
  CHECK_REFUSED(gt_token_file_open("pipe", NULL), "*pipe: it is not a regular file*");
  CHECK_REFUSED(gt_token_file_open("prose", NULL), "*prose seems to be a text*the option text*");
  CHECK_REFUSED(gt_token_file_open("headed", WITH(.bits = 32)), "*headed has 16-bit*option bits*");
  CHECK_REFUSED(gt_token_file_open("headed", WITH(.bits = 8)), "*must be 16 or 32, not 8*");
  CHECK_REFUSED(gt_token_file_open("prose", WITH(.bits = 16, .text = true)), "*Leave out*bits*");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      FILES_TEST(every_range_of_every_format_is_read),
      FILES_TEST(tokens_are_unsigned),
      FILES_TEST(a_text_is_its_bytes_after_the_byte_order_mark),
      FILES_TEST(a_range_outside_the_file_is_refused),
      FILES_TEST(a_refusal_names_the_file_and_the_option),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
