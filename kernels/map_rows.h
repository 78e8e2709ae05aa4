/* Turns each row of map_table.def into the two things that a reader of the table may ask for.
 * Define either or both before including the table, which undefines them again:
 *
 *   MAP_FUNCTION(NAME, arity, p, q, r, rule, real, integer)
 *       A kernel function MAP_NAME, whose formulas call their operands p, q and r. Each slope is a
 *       function of its own: MAP_NAME_GRAD, or MAP_NAME_GRAD_A and MAP_NAME_GRAD_B.
 *   MAP_OPERATION(form, NAME, name)
 *       A public op. `form` is from_x, from_y, binary, tuned, step, test_1 or test_2.
 *
 * Define MAP_COMMON_ONLY as well to get only the first part of the table. */
#ifndef KERNEL

#ifndef MAP_FUNCTION
#define MAP_FUNCTION(...)
#endif
#ifndef MAP_OPERATION
#define MAP_OPERATION(...)
#endif

#define FLOATS(formula) RULE_FLOATS, formula, 0
#define NUMBERS(formula, integer) RULE_NUMBERS, formula, integer
#define INTEGERS(integer) RULE_INTEGERS, 0, integer
#define TRUTH(formula) RULE_TRUTH, (formula) ? 1 : 0, formula
#define COMPARISON(formula) RULE_COMPARISON, (formula) ? 1 : 0, formula

/* Integer arithmetic is done unsigned, so that it wraps. */
#define WRAPPING(a, operator, b) ((int64_t)((uint64_t)(a) operator(uint64_t)(b)))

#define KERNEL(NAME, arity, value) MAP_FUNCTION(NAME, arity, a, b, c, value)
#define UNARY(NAME, name, value, saved, slope)                                                     \
  MAP_FUNCTION(NAME, 1, x, b, c, value)                                                            \
  MAP_FUNCTION(NAME##_GRAD, 2, dy, saved, c, RULE_FLOATS, slope, 0)                                \
  MAP_OPERATION(from_##saved, NAME, name)
#define BINARY(NAME, name, value, da, db)                                                          \
  MAP_FUNCTION(NAME, 2, a, b, c, value)                                                            \
  MAP_FUNCTION(NAME##_GRAD_A, 3, dy, a, b, RULE_FLOATS, da, 0)                                     \
  MAP_FUNCTION(NAME##_GRAD_B, 3, dy, a, b, RULE_FLOATS, db, 0)                                     \
  MAP_OPERATION(binary, NAME, name)
#define TUNED(NAME, name, value, slope)                                                            \
  MAP_FUNCTION(NAME, 2, x, p, c, value)                                                            \
  MAP_FUNCTION(NAME##_GRAD, 3, dy, x, p, RULE_FLOATS, slope, 0)                                    \
  MAP_OPERATION(tuned, NAME, name)
#define STEP(NAME, name, value)                                                                    \
  MAP_FUNCTION(NAME, 1, x, b, c, value) MAP_OPERATION(step, NAME, name)
#define TEST_1(NAME, name, value)                                                                  \
  MAP_FUNCTION(NAME, 1, x, b, c, value) MAP_OPERATION(test_1, NAME, name)
#define TEST_2(NAME, name, value)                                                                  \
  MAP_FUNCTION(NAME, 2, a, b, c, value) MAP_OPERATION(test_2, NAME, name)

#else
/* The table includes this file again at its end, so that these short names go no further. */
#undef MAP_FUNCTION
#undef MAP_OPERATION
#undef MAP_COMMON_ONLY
#undef FLOATS
#undef NUMBERS
#undef INTEGERS
#undef TRUTH
#undef COMPARISON
#undef WRAPPING
#undef KERNEL
#undef UNARY
#undef BINARY
#undef TUNED
#undef STEP
#undef TEST_1
#undef TEST_2
#endif
