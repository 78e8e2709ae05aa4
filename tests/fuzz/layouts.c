/* The short languages of layouts. An input is a few lines, which each of them is given. */
#include "nn/checkpoint/renaming.h"
#include "nn/name_tree.h"
#include "ops/attention/layout.h"
#include "sbp/rule.h"
#include "tests/fuzz/harness.h"

#include <fnmatch.h>

enum { LINES = 6 };

void add_seeds(void) {
  static const char *const seeds[] = {
      "...k,nk,n->...n\nk\n02|12", "a...b,b->a,...b\n\n0",
      "blocks.[0-9].*\nblocks.1.up.weight\nblocks.10.up\nblocks.1\nnorm", "a\\*b?\na*bc\naxbc",
      "blocks.*.norm*.*\nh.*.ln_*.*\nblocks.3.norm1.bias"};
  for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
    add_seed(seeds[i], strlen(seeds[i]));
  for (gt_attention_layout layout = GT_BMHK; layout_form_of(layout); layout++)
    add_seed(layout_form_of(layout)->name, strlen(layout_form_of(layout)->name));
}

static void an_attention_layout_has_one_name(const char *name) {
  const gt_attention_layout layout = gt_attention_layout_parse(name);
  const bool refused = took_error();
  assert(refused == !layout_form_of(layout));
  assert(refused || !strcmp(gt_attention_layout_name(layout), name));
}

static void a_plans_pattern_finds_what_a_scan_would(const char *pattern, char *const *names) {
  name_tree tree = {0};
  number_list expected = {0};
  for (int i = 0; i < LINES - 1; i++) {
    const int earlier = name_tree_find(&tree, names[i]);
    assert(earlier == NO_NAME || !strcmp(names[earlier], names[i]));
    if (earlier != NO_NAME || strlen(names[i]) > MOST_NAME_BYTES)
      continue;
    name_tree_add(&tree, names[i], i);
    assert(name_tree_find(&tree, names[i]) == i);
    if (fnmatch(pattern, names[i], 0) == 0)
      LIST_PUSH(expected, i);
  }
  number_list found = name_tree_match(&tree, pattern);
  assert(found.count == expected.count);
  for (int i = 0; i < found.count; i++)
    assert(found.items[i] == expected.items[i]);
  free(found.items);
  free(expected.items);
  free(tree.items);
}

static void a_weight_rule_loses_no_text(const char *from, const char *to, const char *name) {
  if (count_stars(from) > MOST_STARS || count_stars(to) > count_stars(from))
    return;
  char *same = rename_by(from, from, name);
  char *renamed = rename_by(from, to, name);
  char *back = renamed ? rename_by(to, to, renamed) : NULL;
  assert(strpbrk(from, "?[\\") || !same == (fnmatch(from, name, 0) != 0));
  assert(same ? back && !strcmp(same, name) && !strcmp(back, renamed) : !renamed);
  free(same);
  free(renamed);
  free(back);
}

/* Every dimension has the size 2, so an input fits if it has enough of them. */
static void factors_give_every_output_a_shape(const char *factors, const char *whole,
                                              const char *linear) {
  layout_rule rule = {0};
  label problem = {""};
  int outputs = 0;
  const bool accepted =
      rule_check_syntax(factors, whole, linear, &rule.input_count, &outputs, &problem);
  assert(accepted == !problem.text[0]);
  if (!accepted)
    return;
  const char *term = factors;
  for (int i = 0; i < rule.input_count; i++) {
    const size_t length = strcspn(term, ",-"); /* an ellipsis stands for three dimensions */
    rule.in[i] = (rule_operand){GT_F32, GT_SHAPE(2, 2, 2, 2, 2, 2, 2, 2)};
    rule.in[i].shape.ndim = min64((int64_t)length, GT_MAX_DIMS);
    term += length + 1;
  }
  rule_apply_linear(&rule, linear);
  for (int group = 0; group < MOST_LINEAR_GROUPS; group++)
    assert(rule.linear[group] >> rule.input_count == 0);
  if (!rule_apply_factors(&rule, factors, whole, &problem)) {
    assert(strstr(problem.text, "the result would have more than"));
    return;
  }
  assert(rule.output_count == outputs);
  for (int o = 0; o < outputs; o++)
    assert(shape_count(&rule.out[o].shape) == 1 << rule.out[o].shape.ndim);
}

/* Each line has memory of its own, so that a read past its end is seen. */
void try_input(const char *data, size_t size) {
  char *lines[LINES];
  for (int i = 0; i < LINES; i++) {
    const char *end = memchr(data, '\n', size);
    const size_t length = end ? (size_t)(end - data) : size;
    lines[i] = strndup(data, length);
    data += length + (end != NULL);
    size -= length + (end != NULL);
  }
  an_attention_layout_has_one_name(lines[0]);
  a_plans_pattern_finds_what_a_scan_would(lines[0], lines + 1);
  a_weight_rule_loses_no_text(lines[0], lines[1], lines[2]);
  factors_give_every_output_a_shape(lines[0], lines[1], lines[2]);
  for (int i = 0; i < LINES; i++)
    free(lines[i]);
}
