/* The names and traits of the elementwise functions. */
#ifndef KERNELS_MAP_FUNCTION_H
#define KERNELS_MAP_FUNCTION_H

#include "runtime/portable.h"

#include <stdbool.h>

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

#endif
