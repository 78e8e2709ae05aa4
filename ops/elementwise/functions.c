/* The op of each row of kernels/map_table.def, with its gradient. */
#include "ops/elementwise/map.h"

/* An elementwise op, and the ops that apply its slopes. */
typedef struct function_op {
  op forward, slopes[2];
} function_op;

/* A slope is linear in dy, which is its first input. */
#define SLOPE_OP(name, function)                                                                   \
  { BINARY_OP(name "_backward", function), .linear = "0", .internal = true }
#define SLOPE_OF_TWO_OP(name, function)                                                            \
  { TERNARY_OP(name "_backward", function, "dy,a,b"), .linear = "0", .internal = true }

static const op *slope_of(const op_backward *pass, int input) {
  return &((const function_op *)pass->op)->slopes[input];
}

static void unary_backward(op_backward *pass) {
  gt_tensor saved = pass->op->saves & INPUT(0) ? pass->in[0] : pass->out[0];
  pass->din[0] = map_apply(slope_of(pass, 0), (gt_tensor[]){pass->dout[0], saved});
}

static void binary_backward(op_backward *pass) {
  const gt_tensor operands[] = {pass->dout[0], map_saved(pass, 0), map_saved(pass, 1)};
  for (int i = 0; i < 2; i++)
    if (pass->needs[i])
      map_set_gradient(pass, i, map_apply(slope_of(pass, i), operands));
}

static void tuned_backward(op_backward *pass) {
  pass->din[0] =
      map_apply(slope_of(pass, 0), (gt_tensor[]){pass->dout[0], pass->in[0], map_saved(pass, 1)});
}

static void step_backward(op_backward *pass) {
  gt_tensor dy = pass->dout[0];
  pass->din[0] = gt_zeros(gt_shape_of(dy), gt_dtype_of(dy), gt_layout_of(dy));
}

/* Each defines NAME_OP from the fields that it is given, and the function gt_NAME. */
#define OF_ONE(NAME, name, ...)                                                                    \
  static const function_op NAME##_OP = {__VA_ARGS__};                                              \
  gt_tensor gt_##name(gt_tensor x) {                                                               \
    return map_apply(&NAME##_OP.forward, &x);                                                      \
  }
#define OF_TWO(NAME, name, ...)                                                                    \
  static const function_op NAME##_OP = {__VA_ARGS__};                                              \
  gt_tensor gt_##name(gt_tensor a, gt_tensor b) {                                                  \
    return map_apply(&NAME##_OP.forward, (gt_tensor[]){a, b});                                     \
  }

#define FROM(NAME, name, saved)                                                                    \
  OF_ONE(NAME, name, {UNARY_OP(#name, MAP_##NAME), .backward = unary_backward, .saves = (saved)},  \
         {SLOPE_OP(#name, MAP_##NAME##_GRAD)})
#define DEFINE_from_x(NAME, name) FROM(NAME, name, INPUT(0))
#define DEFINE_from_y(NAME, name) FROM(NAME, name, OUTPUT(0))
#define DEFINE_binary(NAME, name)                                                                  \
  OF_TWO(                                                                                          \
      NAME, name,                                                                                  \
      {BINARY_OP(#name, MAP_##NAME), .backward = binary_backward, .saves = INPUT(0) | INPUT(1)},   \
      {SLOPE_OF_TWO_OP(#name, MAP_##NAME##_GRAD_A), SLOPE_OF_TWO_OP(#name, MAP_##NAME##_GRAD_B)})
#define DEFINE_tuned(NAME, name)                                                                   \
  static const function_op NAME##_OP = {{MAP_OP(#name, MAP_##NAME, 2, "x,p", "...,...->..."),      \
                                         .backward = tuned_backward, .saves = INPUT(0)},           \
                                        {SLOPE_OF_TWO_OP(#name, MAP_##NAME##_GRAD)}};              \
  gt_tensor gt_##name(gt_tensor x, double p) {                                                     \
    return map_apply(&NAME##_OP.forward, (gt_tensor[]){x, gt_scalar(p)});                          \
  }
#define DEFINE_step(NAME, name)                                                                    \
  OF_ONE(NAME, name, {UNARY_OP(#name, MAP_##NAME), .backward = step_backward})
#define DEFINE_test_1(NAME, name) OF_ONE(NAME, name, {UNARY_OP(#name, MAP_##NAME)})
#define DEFINE_test_2(NAME, name) OF_TWO(NAME, name, {BINARY_OP(#name, MAP_##NAME)})

#define MAP_OPERATION(form, NAME, name) DEFINE_##form(NAME, name)
#include "kernels/map_table.def"
