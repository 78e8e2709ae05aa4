/* Elementwise kernels. */
#ifndef KERNELS_MAP_H
#define KERNELS_MAP_H

#include "runtime/array.h"

/* The functions of map_table.def. MAP_COPY is zero, and otherwise their order means nothing. */
typedef enum map_function {
#define MAP_FUNCTION(NAME, ...) MAP_##NAME,
#include "kernels/map_table.def"
  MAP_FUNCTION_COUNT
} map_function;

/* What a function does with dtypes. map_table.def explains each. */
typedef enum map_rule {
  RULE_NUMBERS,
  RULE_INTEGERS,
  RULE_FLOATS,
  RULE_TRUTH,
  RULE_COMPARISON
} map_rule;

enum { MAP_MOST_OPERANDS = 3 };

// NOLINTBEGIN(bugprone-branch-clone): a case for each row
CONSTANT_FUNCTION int map_arity(map_function function) {
  switch (function) {
#define MAP_FUNCTION(NAME, arity, ...)                                                             \
  case MAP_##NAME:                                                                                 \
    return arity;
#include "kernels/map_table.def"
  default:
    return 0;
  }
}

CONSTANT_FUNCTION map_rule map_rule_of(map_function function) {
  switch (function) {
#define MAP_FUNCTION(NAME, arity, p, q, r, rule, ...)                                              \
  case MAP_##NAME:                                                                                 \
    return rule;
#include "kernels/map_table.def"
  default:
    return RULE_NUMBERS;
  }
}

CONSTANT_FUNCTION bool map_is_common(map_function function) {
  switch (function) {
#define MAP_FUNCTION(NAME, ...) case MAP_##NAME:
#define MAP_COMMON_ONLY
#include "kernels/map_table.def"
    return true;
  default:
    return false;
  }
}
// NOLINTEND(bugprone-branch-clone)

CONSTANT_FUNCTION bool map_gives_bool(map_function function) {
  return map_rule_of(function) == RULE_TRUTH || map_rule_of(function) == RULE_COMPARISON;
}

/* An array of the output's shape, or, if that is NULL, a constant: `integer` when computing in
 * i64 and `real` otherwise. */
typedef struct map_operand {
  const struct array *array;
  double real;
  int64_t integer;
} map_operand;

/* Every array has any strides and a dtype of its own. Operands are converted to `compute` (f32, f64
 * or i64) and the result to the output's dtype. To bool is != 0. A float to an integer truncates,
 * saturating at i64's range with NaN as 0, and then wraps, as narrowing an integer does. Integer
 * arithmetic wraps. The output may be the very same array as an operand. */
typedef struct map_args {
  map_function function;
  gt_dtype compute;
  const array *out;
  map_operand in[MAP_MOST_OPERANDS];
} map_args;

/* out[i] = start + (first + i) * step, for a dense `out` of one dimension. It is computed in i64
 * for integers, and for floats in f64 with no fused multiply-add. */
typedef struct arange_args {
  const array *out;
  double start, step;
  int64_t first;
} arange_args;

#endif
