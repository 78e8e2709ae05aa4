/* The parsers, on bytes alone. */
#include "nn/checkpoint/format/format.h"

#include "tests/support/testing.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define TENSOR(name, dtype, shape, offsets)                                                        \
  "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
#define A TENSOR("a", "F32", "[2]", "[0,8]")
#define B TENSOR("b", "F16", "[1,2]", "[8,12]")
#define EMPTY TENSOR("empty", "I64", "[3,0]", "[8,8]")
#define FOREIGN TENSOR("foreign", "F8_E4M3", "[]", "[12,13]")

static const char GOOD_HEADER[] = "{" B "," A "," EMPTY "," FOREIGN "}  ";
static const char GOOD_INDEX[] = "{\"weight_map\":{\"a\":\"f\"},\"gestalt\":{\"format_version\":1,"
                                 "\"generation\":3,\"training\":{},\"state_map\":{\"b\":\"g\"}}}";

static bool parse(const char *json, size_t size, int64_t data_bytes, stored_list *tensors,
                  problem *p) {
  char *bytes = malloc(LENGTH_BYTES + size);
  memcpy(bytes, &(uint64_t){size}, LENGTH_BYTES);
  memcpy(bytes + LENGTH_BYTES, json, size);
  size += LENGTH_BYTES;
  bool good = header_parse(bytes, size, (int64_t)size + data_bytes, tensors, p);
  free(bytes);
  assert_true(good != problem_exists(p));
  return good;
}

static void assert_says(const problem *p, const char *pattern) {
  if (fnmatch(pattern, p->text, 0))
    fail_msg("expected \"%s\", got \"%s\"", pattern, p->text);
}

static void assert_header_refused(const char *json, int64_t data_bytes, const char *pattern) {
  stored_list tensors = {0};
  problem p = {0};
  parse(json, strlen(json), data_bytes, &tensors, &p);
  assert_says(&p, pattern);
  assert_int_equal(tensors.count, 0);
}

static void assert_index_refused(const char *json, const char *pattern) {
  set_index index;
  problem p = {0};
  assert_false(index_parse(json, strlen(json), &index, &p));
  assert_says(&p, pattern);
}

static void a_header_gives_its_tensors_in_order(void **state) {
  stored_list tensors = {0};
  assert_true(parse(GOOD_HEADER, strlen(GOOD_HEADER), 13, &tensors, &(problem){0}));
  assert_int_equal(tensors.count, 4);
  const stored_tensor *b = &tensors.items[2];
  assert_string_equal(b->name, "b");
  assert_int_equal(b->dtype, GT_F16);
  assert_memory_equal(&b->shape, &GT_SHAPE(1, 2), sizeof(gt_shape));
  assert_int_equal(b->offset, LENGTH_BYTES + strlen(GOOD_HEADER) + 8);
  assert_int_equal(tensors.items[3].dtype, GT_DTYPE_DEFAULT);
  stored_list_clear(&tensors);
}

static void bad_headers_are_refused_with_their_cause(void **state) {
  static const struct {
    const char *json;
    int64_t data_bytes;
    const char *pattern;
  } cases[] = {
      {"{" A "}", 7, "*truncated*\"a\"*"},
      {"{" A "}", 9, "1 bytes follow*"},
      {"{" A "," TENSOR("b", "F32", "[2]", "[4,12]") "}", 12, "\"b\" overlaps \"a\""},
      {"{" A "," TENSOR("b", "F32", "[2]", "[0,8]") "}", 8, "*overlaps*"},
      {"{" A "," TENSOR("b", "F32", "[1]", "[12,16]") "}", 16, "*gap before \"b\""},
      {"{" A "," A "}", 8, "*duplicate*"},
      {"{" TENSOR("a", "F32", "[3]", "[0,8]") "}", 8, "*needs 12 bytes*"},
      {"{" TENSOR("a", "F32", "[4294967296,4294967296]", "[0,0]") "}", 0, "*overflows"},
      {"{" TENSOR("a", "F32", "[0,4294967296,4294967296]", "[0,0]") "}", 0, "*overflows"},
      {"{" TENSOR("a", "U8", "[1]", "[9223372036854775806,9223372036854775807]") "}", 1, "*trunc*"},
      {"{" TENSOR("a", "U8", "[1]", "[0,18446744073709551617]") "}", 1, "*too big*"},
      {"{" TENSOR("a", "F32", "[2]", "[8,0]") "}", 8, "*offsets*"},
      {"{" TENSOR("a", "F32", "[2]", "[-8,0]") "}", 8, "*offsets*"},
      {"{" TENSOR("a", "F32", "[2]", "[0]") "}", 8, "*offsets*"},
      {"{" TENSOR("a", "F32", "[-2]", "[0,8]") "}", 8, "*shape*"},
      {"{" TENSOR("a", "F32", "[2.0]", "[0,8]") "}", 8, "*shape*"},
      {"{" TENSOR("a", "U8", "[1,1,1,1,1,1,1,1,1]", "[0,1]") "}", 1, "*at most 8*"},
      {"{" TENSOR("a\\u0000b", "U8", "[]", "[0,1]") "}", 1, "*broken*"},
      {"{" TENSOR("\xff", "U8", "[]", "[0,1]") "}", 1, "*broken*"},
      {"{\"a\":7}", 0, "*no dtype"},
      {"{\"__metadata__\":{\"gestalt_format_version\":\"2\"}}", 0, "*version is 2*"},
      {"[]", 0, "*not an object"},
      {"", 0, "*broken*"},
  };
  for (int i = 0; i < COUNT_OF(cases); i++)
    assert_header_refused(cases[i].json, cases[i].data_bytes, cases[i].pattern);
}

static void a_length_is_checked_before_it_is_used(void **state) {
  static const char pointer[] = "version https://git-lfs.github.com/spec/v1\n";
  const struct {
    const void *start;
    int64_t bytes;
    const char *pattern;
  } cases[] = {{"", 0, "*truncated*"},
               {&(uint64_t){UINT64_MAX}, 8, "*limit*"},
               {&(uint64_t){MOST_JSON_BYTES + 1}, 8, "*limit*"},
               {&(uint64_t){1}, 8, "*truncated*"},
               {"PK\x03\x04\0\0\x08\x08", 8, "*torch.save*"},
               {pointer, sizeof pointer, "*git lfs pull"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    problem p = {0};
    header_measure(cases[i].start, (size_t)cases[i].bytes, cases[i].bytes, &(size_t){0}, &p);
    assert_says(&p, cases[i].pattern);
  }
}

/* The text is not even valid, so only the first pass can have given these messages. */
static void limits_are_found_before_parsing(void **state) {
  static const struct {
    const char *piece;
    int times;
    const char *pattern;
  } cases[] = {{"[", MOST_JSON_DEPTH + 1, "*nests deeper*"},
               {"{}", MOST_TENSORS + 3, "*limit of 1000000 tensors"},
               {"\"a\":\"f\",", MOST_TENSORS + 2, "*limit of 1000000 tensors"},
               {",", MOST_JSON_VALUES + 1, "*limit of 10000000 values"},
               {"        ", MOST_JSON_BYTES / 8 + 1, "*limit is 100000000*"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    const size_t length = strlen(cases[i].piece);
    char *text = calloc(length * cases[i].times + 1, 1);
    memcpy(text, cases[i].piece, length);
    for (size_t done = length, all = length * cases[i].times; done < all; done *= 2)
      memcpy(text + done, text, done < all - done ? done : all - done);
    assert_header_refused(text, 0, cases[i].pattern);
    assert_index_refused(text, cases[i].pattern);
    free(text);
  }
}

static void bad_indexes_are_refused_with_their_cause(void **state) {
  assert_index_refused("{}", "*no \"weight_map\"*");
  assert_index_refused("{\"weight_map\":{\"a\":1}}", "*\"a\" is not the name of a file*");
  assert_index_refused("{\"weight_map\":{\"a\":\"../f\"}}", "*not the name of a file*");
  assert_index_refused("{\"weight_map\":{\"a\":\"/f\"}}", "*not the name of a file*");
  assert_index_refused("{\"weight_map\":{\"a\":\"..\"}}", "*not the name of a file*");
  assert_index_refused("{\"gestalt\":{\"format_version\":2}}", "*version is 2*Upgrade");
  assert_index_refused("{\"weight_map\":{},\"gestalt\":{\"format_version\":1}}", "*generation");
}

static void an_index_may_begin_with_a_byte_order_mark(void **state) {
  static const char text[] = "\xEF\xBB\xBF{\r\n\"weight_map\": {\"a\": \"f\"}\r\n}";
  set_index index;
  assert_true(index_parse(text, strlen(text), &index, &(problem){0}));
  assert_string_equal(json_string_value(json_object_get(index.weight_map, "a")), "f");
  json_decref(index.root);
}

static void names_stay_text(void **state) {
  char name[] = "\",\"x\":{\\ [[[[[[[[[[ \n\t%s \xc3\xa9\\";
  stored_list written = {&(stored_tensor){name, GT_SHAPE(3), GT_U8, .bytes = 3}, 1};
  stored_list parsed = {0};
  blob header;
  problem p = {0};
  assert_true(header_write(&written, &header, &p));
  assert_int_equal(header.size % 8, 0);
  assert_true(header_parse(header.data, header.size, (int64_t)header.size + 3, &parsed, &p));
  assert_int_equal(parsed.count, 1);
  assert_string_equal(parsed.items[0].name, name);
  stored_list_clear(&parsed);
  free(header.data);
}

static size_t mutate(const char *original, char *text) {
  static const char likely[] = "{}[]\",:\\-.e0123456789";
  const size_t size = strlen(original);
  memcpy(text, original, size + 1);
  for (int64_t edits = test_between(1, 3); edits > 0; edits--)
    text[test_random() % size] =
        (char)(test_between(0, 3) ? likely[test_random() % strlen(likely)] : (char)test_random());
  return test_between(0, 9) ? size : test_random() % size;
}

static void mutants_are_refused_or_sound(void **state) {
  int accepted = 0;
  test_seed(1);
  for (int trial = 0; trial < 20000; trial++) {
    char text[sizeof GOOD_HEADER + sizeof GOOD_INDEX];
    stored_list tensors = {0};
    size_t size = mutate(GOOD_HEADER, text);
    int64_t end = LENGTH_BYTES + (int64_t)size;
    accepted += parse(text, size, 13, &tensors, &(problem){0});
    for (int i = 0; i < tensors.count; i++) {
      assert_int_equal(tensors.items[i].offset, end);
      end += tensors.items[i].bytes;
    }
    assert_true(end <= LENGTH_BYTES + (int64_t)size + 13);
    stored_list_clear(&tensors);

    set_index index;
    problem p = {0};
    size = mutate(GOOD_INDEX, text);
    bool good = index_parse(text, size, &index, &p);
    assert_true(good ? json_is_object(index.weight_map) : problem_exists(&p));
    json_decref(index.root);
  }
  assert_true(accepted > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_header_gives_its_tensors_in_order),
                                     cmocka_unit_test(bad_headers_are_refused_with_their_cause),
                                     cmocka_unit_test(a_length_is_checked_before_it_is_used),
                                     cmocka_unit_test(limits_are_found_before_parsing),
                                     cmocka_unit_test(bad_indexes_are_refused_with_their_cause),
                                     cmocka_unit_test(an_index_may_begin_with_a_byte_order_mark),
                                     cmocka_unit_test(names_stay_text),
                                     cmocka_unit_test(mutants_are_refused_or_sound)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
