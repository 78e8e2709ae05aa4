#include "data/tokens/format.h"

#include <inttypes.h>
#include <string.h>

#define NUMPY_REMEDY "In NumPy, write them with tokens.astype('uint32').tofile(FILE)"

/* llm.c begins a file with 256 numbers of 32 bits. These are the first three. */
enum { MAGIC, VERSION, COUNT, HEADER_BYTES = 1024 };
static const struct format {
  int64_t magic, version;
  int width;
} FORMATS[] = {{20240520, 1, 2}, {20240801, 7, 4}};

/* A file's kind is inferred from this many bytes or numbers at its start. */
enum { LOOKED_AT = 4096 };

/* The bytes that a kind of file begins with. */
typedef struct mark {
  const char *bytes;
  int size;
  const char *name;
} mark;

static const mark UTF_8 = {"\xEF\xBB\xBF", 3};
static const mark NUMPY = {"\x93NUMPY", 6};
/* Named as iconv names them. Taken a byte at a time, these would not be the text that they seem. */
static const mark WIDE_ENCODINGS[] = {{"\xFF\xFE\0\0", 4, "UTF-32"},
                                      {"\0\0\xFE\xFF", 4, "UTF-32"},
                                      {"\xFF\xFE", 2, "UTF-16"},
                                      {"\xFE\xFF", 2, "UTF-16"},
                                      {0}};
static const mark CONTAINERS[] = {{"\x1F\x8B\x08", 3, "gzip"},
                                  {"\xFD"
                                   "7zXZ",
                                   5, "xz"},
                                  {"\x28\xB5\x2F\xFD", 4, "zstd"},
                                  {"BZh91AY", 7, "bzip2"},
                                  {"PK\x03\x04", 4, "zip, as .docx, .epub, .npz and .pt are"},
                                  {"PAR1\x15", 5, "Parquet"},
                                  {"%PDF-", 5, "PDF"},
                                  {0}};

static bool begins_with(passage whole, const mark *m) {
  return whole.size >= m->size && !memcmp(whole.data, m->bytes, (size_t)m->size);
}

/* NULL if it begins with none of them. */
static const char *name_by_mark(passage whole, const mark *marks) {
  while (marks->name && !begins_with(whole, marks))
    marks++;
  return marks->name;
}

static bool check_unpacked(const char *path, passage whole) {
  const char *container = name_by_mark(whole, CONTAINERS);
  return !container ||
         gt_fail(OPENING "cannot use %s: its format is %s. Extract what it holds", path, container);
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

static const char *wide_encoding(passage whole) {
  const char *marked = name_by_mark(whole, WIDE_ENCODINGS);
  if (marked)
    return marked;
  if (is_ascii_in_pairs(whole, 1))
    return "UTF-16LE";
  return is_ascii_in_pairs(whole, 0) ? "UTF-16BE" : NULL;
}

passage find_text(const char *path, passage whole) {
  const char *encoding = wide_encoding(whole);
  if (encoding)
    gt_fail(
        OPENING
        "%s seems to be %s, and the option text reads UTF-8. Convert it with iconv -f %s -t UTF-8",
        path, encoding, encoding);
  if (encoding || !check_unpacked(path, whole))
    return (passage){NULL, 0, 1};
  const int skipped = begins_with(whole, &UTF_8) ? UTF_8.size : 0;
  return (passage){whole.data + skipped, whole.size - skipped, 1};
}

/* A text has few control characters, while even with the largest vocabulary they are a tenth of the
 * bytes of a token file. UTF-16 counts as text only if it has a byte-order mark, since without one
 * it looks just like the tokens of a small vocabulary. */
bool is_text(passage whole) {
  const int64_t bytes_per_control = 50;
  int64_t controls = 0;
  int64_t at = 0;
  for (; at < whole.size && at < LOOKED_AT; at++) {
    const uint8_t byte = whole.data[at];
    controls += byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t';
  }
  return controls * bytes_per_control < at || name_by_mark(whole, WIDE_ENCODINGS);
}

/* The upper half of a 32-bit token is below 4 for any vocabulary of up to 262,144. So if every
 * second 16-bit number is that small, and some of the others are not, the tokens have 32 bits. */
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

static passage after_header(const char *path, passage whole, const struct format *format,
                            int bits) {
  const passage header = {whole.data, HEADER_BYTES / 4, 4};
  const int64_t bytes = whole.size - HEADER_BYTES;
  if (bytes < 0)
    gt_fail(OPENING "%s ends within its header. Is it truncated?", path);
  else if (passage_token(header, VERSION) != format->version)
    gt_fail(OPENING "%s has version %" PRId64
                    " of llm.c's format, and Gestalt reads version %" PRId64,
            path, passage_token(header, VERSION), format->version);
  else if (bits && bits != 8 * format->width)
    gt_fail(OPENING "%s has %d-bit tokens, by its header. Leave out the option bits", path,
            8 * format->width);
  else if (bytes != passage_token(header, COUNT) * format->width)
    gt_fail(OPENING "%s should have %" PRId64 " tokens of %d bits, by its header, but %" PRId64
                    " bytes follow that. Is it truncated?",
            path, passage_token(header, COUNT), 8 * format->width, bytes);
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

static bool check_guess(const char *path, passage whole, int width) {
  if (!check_unpacked(path, whole))
    return false;
  if (is_text(whole))
    return gt_fail(OPENING "%s seems to be a text, and by default Gestalt reads binary numbers. "
                           "Use the option text, or if it does hold those, give the option bits",
                   path);
  return width != 4 || !has_64_bit_tokens(whole) ||
         gt_fail(OPENING
                 "%s seems to have 64-bit tokens, and Gestalt reads 16 or 32. " NUMPY_REMEDY,
                 path);
}

static bool check_bare(const char *path, passage whole, int bits, int width) {
  if (begins_with(whole, &NUMPY))
    return gt_fail(OPENING "%s is a .npy file, and Gestalt reads bare tokens. " NUMPY_REMEDY, path);
  if (!bits && !check_guess(path, whole, width))
    return false;
  return whole.size % width == 0 ||
         gt_fail(OPENING "%s has %" PRId64
                         " bytes, which is no whole number of %d-bit tokens. Is it "
                         "truncated?",
                 path, whole.size, 8 * width);
}

passage find_tokens(const char *path, passage whole, int bits) {
  for (size_t i = 0; whole.size >= 4 && i < sizeof FORMATS / sizeof *FORMATS; i++)
    if (passage_token((passage){whole.data, 1, 4}, MAGIC) == FORMATS[i].magic)
      return after_header(path, whole, &FORMATS[i], bits);
  const int width = bits ? bits / 8 : guess_width(whole);
  if (!check_bare(path, whole, bits, width))
    return (passage){NULL, 0, width};
  return (passage){whole.data, whole.size / width, width};
}
