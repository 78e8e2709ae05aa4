/* Elementwise ops that are written with other elementwise ops. A formula takes constants and
 * promotes its operands as a map does, and in f16 and bf16 it rounds only its result. */
#ifndef OPS_ELEMENTWISE_FORMULA_H
#define OPS_ELEMENTWISE_FORMULA_H

#include "ops/elementwise/map.h"

enum { FORMULA_MOST_OPERANDS = 4 };

/* What a formula's tensors are converted to. */
typedef enum formula_rule {
  AS_GIVEN,   /* nothing */
  AS_NUMBERS, /* their common dtype, but f32 for f16 and bf16 */
  AS_FLOATS,  /* the same, and f32 for integers and bool */
} formula_rule;

/* `x` has the operands, none of which is P, and `p` the op's other arguments. A bool result stays
 * bool, and any other gets the common dtype. */
typedef gt_tensor formula_function(const gt_tensor *x, const double *p);

typedef struct formula {
  op op;
  formula_rule rule;
  formula_function *function;
} formula;

bool formula_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs);
/* Only the operands with the INPUT bits in `may_be_none` may be GT_NONE. */
gt_tensor formula_apply(const formula *definition, const gt_tensor *operands, const double *numbers,
                        unsigned may_be_none);

/* Defines NAME_formula. The body of its function follows. */
#define FORMULA(op_name, count, names, op_rule)                                                    \
  static formula_function op_name##_of;                                                            \
  static const formula op_name##_formula = {{.name = #op_name,                                     \
                                             .operands = (names),                                  \
                                             .inputs = (count),                                    \
                                             .optional = INPUT(count) - 1,                         \
                                             .rule_text = "keeps every split",                     \
                                             .elementwise = true,                                  \
                                             .compose = formula_compose},                          \
                                            (op_rule),                                             \
                                            op_name##_of};                                         \
  static gt_tensor op_name##_of(const gt_tensor *x, __attribute__((unused)) const double *p)

/* The same, and also gt_NAME, where it has no arguments but one or two operands. */
#define FORMULA_OF_ONE(name, rule, value)                                                          \
  FORMULA(name, 1, "x", rule) {                                                                    \
    return value;                                                                                  \
  }                                                                                                \
  gt_tensor gt_##name(gt_tensor x) {                                                               \
    return formula_apply(&name##_formula, &x, NULL, 0);                                            \
  }
#define FORMULA_OF_TWO(name, rule, value)                                                          \
  FORMULA(name, 2, "a,b", rule) {                                                                  \
    return value;                                                                                  \
  }                                                                                                \
  gt_tensor gt_##name(gt_tensor a, gt_tensor b) {                                                  \
    return formula_apply(&name##_formula, (gt_tensor[]){a, b}, NULL, 0);                           \
  }

/* A constant that leaves the dtype of `x` as it is. Beside integers, it is truncated. */
gt_tensor constant_beside(gt_tensor x, double value);

#endif
