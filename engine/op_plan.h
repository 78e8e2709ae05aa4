/* Checking, autocast and the choice of a signature, done once for each combination of op,
 * attributes, shapes, dtypes and layouts. */
#ifndef ENGINE_OP_PLAN_H
#define ENGINE_OP_PLAN_H

#include "engine/op.h"
#include "sbp/signature.h"

typedef struct op_plan {
  gt_placement placement;
  int output_count;
  signature layouts;
  gt_dtype in_dtype[MOST_INPUTS], out_dtype[MOST_OUTPUTS];
  gt_shape in_shape[MOST_INPUTS], out_shape[MOST_OUTPUTS];
  box in_box[MOST_INPUTS], out_box[MOST_OUTPUTS];
  uint64_t lineage;  /* see lineage_of_plan */
  unsigned converts; /* INPUT bits of those that need a cast or boxing */
  bool replicated;   /* some output is B over several ranks */
  bool has_work;     /* this rank holds some element of an output */
} op_plan;

/* What gt_set_routing_enabled sets. */
extern bool routing_enabled;

/* NULL if the op refuses its inputs. The plan lasts while thousands of others are used. */
const op_plan *op_plan_for(const op_call *call, tensor *const *inputs);

/* The rule that the plan is made from. It must start zeroed. */
bool op_infer_rule(const op_call *call, tensor *const *inputs, gt_placement placement,
                   layout_rule *rule);

/* The inputs' one placement. NULL if they have several, except that meta tensors may be mixed with
 * local ones on the CPU. */
gt_placement op_placement(const op_call *call, tensor *const *inputs);
/* The inputs' dtypes under the autocast scope in force. */
bool op_autocast(const op_call *call, tensor *const *inputs, gt_device device, gt_dtype *dtypes);

#endif
