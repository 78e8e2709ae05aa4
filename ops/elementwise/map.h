/* What the elementwise ops share: constants as operands, type promotion, and the one kernel. */
#ifndef OPS_ELEMENTWISE_MAP_H
#define OPS_ELEMENTWISE_MAP_H

#include "ops/common.h"

/* A constant is absent as an input, and travels here. Its value does not decide the plan. */
typedef struct map_constants {
  uint8_t kind[sizeof(uint64_t) - 1]; /* HANDLE_REAL, HANDLE_INTEGER or HANDLE_NONE */
  uint8_t growth; /* roughly how much it enlarges what it multiplies or divides */
  uint64_t payload[MAP_MOST_OPERANDS];
} map_constants;

bool map_infer(const op_call *call, layout_rule *rule);
void map_describe(const op_run *run, recipe *r);
bool map_has_infinite_constant(const op_run *run);

/* The start of an elementwise op's definition. */
#define MAP_OP(op_name, function, count, names, op_factors)                                        \
  .name = (op_name), .variant = (function), .inputs = (count), .operands = (names),                \
  .factors = (op_factors), .optional = INPUT(count) - 1, .attribute_bytes = sizeof(map_constants), \
  .planned_bytes = sizeof(uint64_t), .compared_bytes = sizeof(uint64_t) * (1 + (count)),           \
  .infer = map_infer, .describe = map_describe, .inlines = INPUT(count) - 1, .strided = true,      \
  .elementwise = true, .keeps_order = true, .widens = true,                                        \
  .has_infinite_constant = map_has_infinite_constant
#define UNARY_OP(op_name, function) MAP_OP(op_name, function, 1, "x", "...->...")
#define BINARY_OP(op_name, function) MAP_OP(op_name, function, 2, "a,b", "...,...->...")
#define TERNARY_OP(op_name, function, names) MAP_OP(op_name, function, 3, names, "...,...,...->...")

/* `operands` has one handle for each input. */
gt_tensor map_apply(const op *definition, const gt_tensor *operands);
/* The dtype that these tensors and constants promote to. GT_NONE does not count. */
gt_dtype map_common_dtype(const gt_tensor *operands, int count);
/* In a gradient: the input that was saved, or the constant that stood for it. */
gt_tensor map_saved(const op_backward *pass, int input);
/* Sets an input's gradient from one of the output's shape. */
void map_set_gradient(op_backward *pass, int input, gt_tensor gradient);

/* `x * finite`, for a tensor that the library knows to be finite, such as the loss scale. Unlike
 * gt_mul it lets a partial sum `x` pass. */
gt_tensor mul_by_finite(gt_tensor x, gt_tensor finite);

#endif
