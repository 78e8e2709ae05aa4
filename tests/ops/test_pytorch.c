/* One rank's values, dtypes and gradients are PyTorch's. pytorch.py says what pytorch.txt holds. */
#include "runtime/dtype.h"
#include "tests/engine/job.h"
#include "tests/ops/compare.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The file is part of the program, which can then run on a machine without the sources. */
__asm__(".pushsection .rodata\n"
        "recorded: .incbin \"" PYTORCH_RESULTS "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char recorded[] __attribute__((visibility("hidden")));

enum { CHECKSUM_MODULUS = 23 };

static problem p, exact;
static outcome got, wanted;
static setting one_rank;
static int compared, failures;

/* The case's field with this number, or NULL if its values are random. */
static const char *field_of(const op_case *c, int number) {
  char key[16];
  snprintf(key, sizeof key, "\n%08x ", case_key(c));
  const char *text = strstr(recorded, key);
  if (!text) {
    fail_msg("pytorch.txt lacks %s. Run pytorch.py", c->text);
    return NULL;
  }
  text += strlen(key);
  if (!strncmp(text, "random", strlen("random")))
    return NULL;
  for (; number > 0; number--)
    text += strcspn(text, "|") + 1;
  return text;
}

static void record(const label *why) {
  compared++;
  failures += *why->text != 0;
  if (*why->text)
    trial_print(&p, &one_rank, why->text);
}

static void compare_number(const char **text, double sum, const char *what, label *why) {
  char *end = NULL;
  double expected = strtod(*text, &end);
  double tolerance = 1e-9 * (1 + fabs(expected));
  if (end == *text ||
      !(sum == expected || fabs(sum - expected) <= tolerance || (isnan(sum) && isnan(expected))))
    label_append(why, "%s sums to %.11g, not %.11g. ", what, sum, expected);
  *text = end + strspn(end, " ");
}

static label type_text(const host_tensor *t) {
  label text = {""};
  label_append(&text, "%s[", gt_dtype_name(t->dtype));
  for (int d = 0; d < t->shape.ndim; d++)
    label_append(&text, "%s%lld", d ? "," : "", (long long)t->shape.dims[d]);
  label_append(&text, "]");
  return text;
}

static label field_difference(const char *text) {
  label why = got.flaw;
  if (*got.error.text)
    return got.error;
  for (int r = 0; r < MOST_RESULTS; r++) {
    if (!got.results[r].dtype)
      continue;
    label type = type_text(&got.results[r]);
    if (strncmp(text, type.text, strlen(type.text)) != 0) {
      label_append(&why, "result %d is %s, not %.*s", r, type.text, (int)strcspn(text, " |"), text);
      return why;
    }
    text += strlen(type.text);
    compare_number(&text, weighted_sum(&got.results[r], r), "a result", &why);
  }
  for (int i = 0; i < p.count; i++)
    if (p.differentiable >> i & 1U)
      compare_number(&text, weighted_sum(&got.gradients[i], MOST_RESULTS), "a gradient", &why);
  if (*text != '|')
    label_append(&why, "a result is missing");
  return why;
}

static void check_sizes(const op_case *c) {
  variant v = PLAIN;
  for (v.sizes = USUAL; v.sizes < SIZE_SETS; v.sizes++) {
    const char *text = field_of(c, v.sizes);
    if (!text || !problem_make(&p, c, v) || !strncmp(text, "refused", strlen("refused")))
      continue;
    trial_run(&p, &one_rank, &got);
    label why = field_difference(text);
    record(&why);
  }
}

/* A float result is compared with the f64 one for the same numbers, which check_sizes pins. */
static label cell_difference(const char *cell) {
  label why = got.flaw;
  if (*got.error.text)
    return got.error;
  int number = got.results[0].dtype ? 0 : 1;
  const host_tensor *result = &got.results[number];
  if (result->dtype != (gt_dtype)(cell[0] - '0'))
    label_append(&why, "the result is %s, not %s", gt_dtype_name(result->dtype),
                 gt_dtype_name((gt_dtype)(cell[0] - '0')));
  if (*why.text)
    return why;
  if (!dtype_is_float(result->dtype)) {
    long long checksum = llround(32 * weighted_sum(result, number));
    if ((checksum - (cell[1] - 'a')) % CHECKSUM_MODULUS)
      label_append(&why, "the values differ");
    return why;
  }
  problem_widen(&exact, &p);
  trial_run(&exact, &one_rank, &wanted);
  return values_difference(&p, &got, &wanted);
}

static void check_dtypes(const op_case *c) {
  const char *cell = field_of(c, SIZE_SETS);
  variant v = PLAIN;
  for (v.first = GT_BOOL; cell && v.first <= GT_I16; v.first++) {
    for (v.rest = GT_BOOL; v.rest <= GT_I16; v.rest++) {
      if (!problem_make(&p, c, v))
        continue;
      if (*cell != '-') {
        trial_run(&p, &one_rank, &got);
        label why = cell_difference(cell);
        record(&why);
      }
      cell += 2;
    }
  }
}

static void check_cases(void (*check)(const op_case *), const char *what) {
  one_rank = setting_one_rank(test_device);
  compared = failures = 0;
  for (const op_case *c = cases; c < cases + case_count; c++)
    if (case_is_chosen(c))
      check(c);
  gt_report("%s: %d trials compared with PyTorch", what, compared);
  assert_int_equal(failures, 0);
  assert_true(compared > 0);
}

static void values_and_gradients_match(void **state) {
  check_cases(check_sizes, "sizes");
}

static void every_pair_of_dtypes_matches(void **state) {
  check_cases(check_dtypes, "dtypes");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(values_and_gradients_match),
      cmocka_unit_test(every_pair_of_dtypes_matches),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
