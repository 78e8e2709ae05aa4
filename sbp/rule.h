/* Layout rules: which dimensions of an op's tensors belong together, and what it is linear in. */
#ifndef SBP_RULE_H
#define SBP_RULE_H

#include "sbp/layout.h"

enum { MOST_INPUTS = 12, MOST_OUTPUTS = 4, MOST_LINEAR_GROUPS = 4 };

/* Names a factor: a letter, or a small number for those that code makes up. 0 is "kept whole". */
typedef unsigned char factor;

typedef struct rule_operand {
  gt_dtype dtype; /* GT_DTYPE_DEFAULT for an optional one that is absent */
  gt_shape shape;
  factor factors[GT_MAX_DIMS];

  /* For an input. */
  gt_layout layout;
  bool pinned;         /* its splits stay if they can: a parameter, or a composite's input */
  bool reduce_partial; /* its dtype changes in a way that would round each part of a P */

  /* For an output. */
  unsigned ignores;   /* a bit for each input that it does not depend on */
  unsigned per_shard; /* a bit for each dimension that has one element for each shard */
} rule_operand;

/* Dimensions that share a factor may differ in size, as a reshape's do. The factor can then be
 * split only where every rank's share of each is the same fraction. */
typedef struct layout_rule {
  int input_count, output_count;
  rule_operand in[MOST_INPUTS], out[MOST_OUTPUTS];
  unsigned linear[MOST_LINEAR_GROUPS]; /* each a bit for each input */
  /* One factor may also consist of `units` things that cannot be cut, such as attention heads. */
  factor united;
  int64_t units;
  /* Splits that the first output should have where that costs nothing. No placement if none. */
  gt_layout preferred;
  /* For each dimension of the inputs: 0, or a split of the first output that takes the place of
   * one there which cannot be kept. Each rank then fetches what its part of the output needs. */
  gt_sbp realigned[GT_MAX_DIMS];
  /* Unless they are equal: input `keys` holds indices into dimension 0 of input `owner`, and rows
   * may be routed by them. */
  int keys, owner;
} layout_rule;

/* Labels the inputs from a declaration such as "...mk,...kn->...mn", and gives the outputs their
 * shapes and factors. If the inputs do not fit, says why in `problem` and gives false. */
bool rule_apply_factors(layout_rule *rule, const char *factors, const char *whole, label *problem);
/* From a declaration such as "02|12". */
void rule_apply_linear(layout_rule *rule, const char *groups);

/* Checks the form of the three declarations, any of the last two being NULL, and counts operands.
 */
bool rule_check_syntax(const char *factors, const char *whole, const char *linear, int *inputs,
                       int *outputs, label *problem);

/* Gives each dimension a factor of its own: 1, 2 and so on. */
void operand_number_factors(rule_operand *operand);

#endif
