#include "examples/gpt/token_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* llm.c begins a file with 256 numbers of 32 bits. These are the first three. */
enum { MAGIC, VERSION, COUNT, HEADER_BYTES = 1024 };
static const struct format {
  int64_t magic, version;
  int width;
} FORMATS[] = {{20240520, 1, 2}, {20240801, 7, 4}};

/* GPT-2's vocabulary, rounded up to a multiple of 64 for fast products, and Llama 3's. */
enum { VOCABULARY_OF_16_BITS = 50304, VOCABULARY_OF_32_BITS = 128256 };

/* How much of a file's start its width is inferred from. */
enum { LOOKED_AT = 4096 };

static passage map_file(const char *path, const char *remedy) {
  struct stat status;
  void *bytes = MAP_FAILED;
  const char *problem = NULL;
  int file = open(path, O_RDONLY | O_NONBLOCK);
  if (file < 0 || fstat(file, &status))
    problem = strerror(errno);
  else if (!S_ISREG(status.st_mode))
    problem = "it is not a regular file";
  else if (status.st_size == 0)
    problem = "it is empty";
  else
    bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED)
    gt_fail("cannot train on %s: %s. %s", path, problem ? problem : strerror(errno), remedy);
  if (file >= 0)
    close(file);
  return bytes == MAP_FAILED ? (passage){NULL, 0, 1} : (passage){bytes, status.st_size, 1};
}

static bool begins_with(passage whole, const char *mark, int64_t bytes) {
  return whole.size >= bytes && !memcmp(whole.data, mark, (size_t)bytes);
}

/* Whether most pairs of bytes are a printable ASCII character and a zero, which is at `zero`. */
static bool is_ascii_in_pairs(passage whole, int zero) {
  int64_t pairs = 0;
  int64_t ascii = 0;
  for (; pairs < whole.size / 2 && pairs < LOOKED_AT; pairs++) {
    const uint8_t *pair = whole.data + 2 * pairs;
    ascii += pair[zero] == 0 && pair[1 - zero] >= ' ' && pair[1 - zero] <= '~';
  }
  return 2 * ascii > pairs;
}

/* iconv's name for it, or NULL. In these, --pack would find no paragraph. */
static const char *wide_encoding(passage whole) {
  if (begins_with(whole, "\xFF\xFE\0\0", 4) || begins_with(whole, "\0\0\xFE\xFF", 4))
    return "UTF-32";
  if (begins_with(whole, "\xFF\xFE", 2) || begins_with(whole, "\xFE\xFF", 2))
    return "UTF-16";
  if (is_ascii_in_pairs(whole, 1))
    return "UTF-16LE";
  return is_ascii_in_pairs(whole, 0) ? "UTF-16BE" : NULL;
}

token_file token_file_of_bytes(const char *path) {
  const passage whole = map_file(path, "Give --text a text file");
  const char *encoding = wide_encoding(whole);
  if (encoding)
    gt_fail("%s seems to be %s, and --text reads UTF-8. Convert it with iconv -f %s -t UTF-8", path,
            encoding, encoding);
  const int64_t mark = begins_with(whole, "\xEF\xBB\xBF", 3) ? 3 : 0;
  return (token_file){path, whole, {whole.data + mark, whole.size - mark, 1}, TEXT_VOCABULARY};
}

/* Read as 32 bits, pairs of 16-bit tokens are huge, unless the vocabulary has only a few. */
static int guess_width(passage whole) {
  const int64_t few = 4;
  const passage halves = {whole.data, whole.size / 2, 2};
  bool is_varied = false;
  for (int64_t at = 0; at + 1 < halves.size && at < LOOKED_AT; at += 2) {
    if (passage_token(halves, at + 1) >= few)
      return 2;
    is_varied |= passage_token(halves, at) >= few;
  }
  return is_varied && whole.size % 4 == 0 ? 4 : 2;
}

static passage after_header(const token_file *file, const struct format *format, int bits) {
  const passage header = {file->whole.data, HEADER_BYTES / 4, 4};
  const int64_t bytes = file->whole.size - HEADER_BYTES;
  if (bytes < 0)
    gt_fail("%s ends within its header. Is it truncated?", file->path);
  else if (passage_token(header, VERSION) != format->version)
    gt_fail("%s has version %" PRId64 " of llm.c's format, and gpt reads version %" PRId64,
            file->path, passage_token(header, VERSION), format->version);
  else if (bits && bits != 8 * format->width)
    gt_fail("%s has %d-bit tokens, by its header. Leave out --token-bits", file->path,
            8 * format->width);
  else if (bytes != passage_token(header, COUNT) * format->width)
    gt_fail("%s should have %" PRId64 " tokens of %d bits, by its header, but %" PRId64
            " bytes follow that. Is it truncated?",
            file->path, passage_token(header, COUNT), 8 * format->width, bytes);
  else
    return (passage){header.data + HEADER_BYTES, bytes / format->width, format->width};
  return (passage){NULL, 0, format->width};
}

/* Read as 32 bits, 64-bit tokens would pass for tokens with a zero after each. */
static bool has_64_bit_tokens(passage whole) {
  const int64_t fewest = 16;
  const passage halves = {whole.data, whole.size / 4, 4};
  for (int64_t at = 1; at < halves.size && at < LOOKED_AT; at += 2)
    if (passage_token(halves, at) != 0)
      return false;
  return halves.size >= 2 * fewest;
}

static passage find_tokens(const token_file *file, int bits) {
  const passage whole = file->whole;
  const char numpy_magic[] = "\x93NUMPY";
  const char *remedy = "In NumPy, write them with tokens.astype('uint32').tofile(FILE)";
  for (size_t i = 0; whole.size >= 4 && i < sizeof FORMATS / sizeof *FORMATS; i++)
    if (passage_token((passage){whole.data, 1, 4}, MAGIC) == FORMATS[i].magic)
      return after_header(file, &FORMATS[i], bits);
  const int width = bits ? bits / 8 : guess_width(whole);
  if (whole.size >= (int64_t)sizeof numpy_magic &&
      !memcmp(whole.data, numpy_magic, strlen(numpy_magic)))
    gt_fail("%s is a .npy file, and gpt reads bare tokens. %s", file->path, remedy);
  else if (!bits && width == 4 && has_64_bit_tokens(whole))
    gt_fail("%s seems to have 64-bit tokens, and gpt reads 16 or 32. %s", file->path, remedy);
  else if (whole.size % width)
    gt_fail("%s has %" PRId64 " bytes, which is no whole number of %d-bit tokens. For a text, use "
            "--text",
            file->path, whole.size, 8 * width);
  return (passage){whole.data, whole.size / width, width};
}

token_file token_file_open(const char *path, int bits) {
  token_file file = {.path = path, .whole = map_file(path, "Give --tokens a file of tokens")};
  file.tokens = find_tokens(&file, bits);
  file.usual_vocabulary = file.tokens.width == 2 ? VOCABULARY_OF_16_BITS : VOCABULARY_OF_32_BITS;
  return file;
}

void token_file_close(token_file *file) {
  munmap((void *)file->whole.data, (size_t)file->whole.size);
}
