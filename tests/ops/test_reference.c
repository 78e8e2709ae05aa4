/* The table in docs/ops.md is what the ops declare. With GESTALT_WRITE_DOCS set, this writes it. */
#include "engine/op.h"
#include "tests/engine/job.h"
#include "tests/ops/observer.h"
#include "tests/ops/trial.h"

#include <stdio.h>
#include <stdlib.h>

#define HEADING "| op | factors | kept whole | linear in | notes | autocast |\n"

enum { MOST_DEFINITIONS = 512, MOST_PAGE_BYTES = 1 << 16 };

static const op *seen[MOST_DEFINITIONS];
static int seen_count;

static const op *definition_of(const char *name) {
  for (int i = 0; i < seen_count; i++)
    if (!strcmp(seen[i]->name, name))
      return seen[i];
  return NULL;
}

static void observe(const op *definition) {
  if (!definition->internal && !definition_of(definition->name) && seen_count < MOST_DEFINITIONS)
    seen[seen_count++] = definition;
}

static void observe_every_case(void) {
  static problem p;
  static outcome ignored;
  setting one_rank = setting_one_rank(GT_CPU);
  op_observer = observe;
  for (const op_case *c = cases; c < cases + case_count; c++) {
    assert_true(problem_make(&p, c, PLAIN));
    trial_run(&p, &one_rank, &ignored);
  }
  op_observer = NULL;
}

/* "02|12" becomes "{x, bias} or {weight, bias}". */
static label linear_text(const op *definition) {
  label text = {""};
  for (const char *c = definition->linear; c && *c; c++) {
    if (*c == '|')
      continue;
    const char *name = op_operand_name(definition, *c - '0');
    const char *joint = c == definition->linear ? "{" : c[-1] == '|' ? "} or {" : ", ";
    label_append(&text, "%s%.*s%s", joint, (int)strcspn(name, ","), name, c[1] ? "" : "}");
  }
  return text;
}

static void write_cell(FILE *to, const char *quote, const char *text) {
  if (text && *text)
    fprintf(to, " %s%s%s", quote, text, quote);
  fputs(" |", to);
}

static void write_table(FILE *to) {
  const char *policies[] = {[GT_AUTOCAST_FOLLOW] = "follow",
                            [GT_AUTOCAST_LOW] = "low",
                            [GT_AUTOCAST_KEEP] = "keep",
                            [GT_AUTOCAST_FULL] = "full"};
  fputs(HEADING "|---|---|---|---|---|---|\n", to);
  for (int i = 0; gt_autocast_op_name(i); i++) {
    const op *definition = definition_of(gt_autocast_op_name(i));
    if (!definition || !(definition->factors || definition->rule_text)) {
      fail_msg("%s has neither factors nor a rule_text, or no case", gt_autocast_op_name(i));
      return;
    }
    fputs("|", to);
    write_cell(to, "`", definition->name);
    write_cell(to, "`", definition->factors);
    write_cell(to, "`", definition->whole);
    write_cell(to, "", linear_text(definition).text);
    write_cell(to, "", definition->rule_text);
    write_cell(to, "", policies[gt_autocast_policy_of(definition->name)]);
    fputs("\n", to);
  }
}

/* The table is the last thing on the page. */
static void the_table_is_up_to_date(void **state) {
  static char page[MOST_PAGE_BYTES];
  static char wanted[MOST_PAGE_BYTES];
  FILE *file = fopen(OP_REFERENCE, "r");
  assert_non_null(file);
  assert_in_range(fread(page, 1, sizeof page, file), 1, sizeof page - 1);
  fclose(file);
  const char *table = strstr(page, HEADING);
  assert_non_null(table);

  observe_every_case();
  file = fmemopen(wanted, sizeof wanted, "w");
  assert_non_null(file);
  fwrite(page, 1, (size_t)(table - page), file);
  write_table(file);
  assert_int_equal(fclose(file), 0);

  if (getenv("GESTALT_WRITE_DOCS")) {
    file = fopen(OP_REFERENCE, "w");
    assert_non_null(file);
    fputs(wanted, file);
    assert_int_equal(fclose(file), 0);
  } else if (strcmp(page, wanted) != 0) {
    fail_msg("docs/ops.md is out of date. Run test_ops_reference with GESTALT_WRITE_DOCS=1");
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_table_is_up_to_date)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
