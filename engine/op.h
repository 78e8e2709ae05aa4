/* How an op is declared, and the one path that runs it: check, autocast, choose a signature, box,
 * run the kernel, record. Local and global tensors take the same path. */
#ifndef ENGINE_OP_H
#define ENGINE_OP_H

#include "engine/handle.h"
#include "fusion/recipe.h"
#include "sbp/rule.h"

enum { MOST_ATTRIBUTE_BYTES = 256 };

typedef struct op op;
struct node;

typedef struct op_call {
  const op *op;
  gt_tensor in[MOST_INPUTS]; /* GT_NONE for an optional one that is absent */
  const void *attributes;
  /* The layout that the first output should have, where that is free. An op with no inputs takes
   * its placement from here. */
  gt_layout preferred;
  /* For an op that `accumulates`: a gradient that it may add to, in place of a new first output. */
  gt_tensor accumulate;
} op_call;

/* What a kernel is given. An absent input or output is NULL. */
typedef struct op_run {
  const op *op;
  const void *attributes;
  gt_device device;
  const array *in[MOST_INPUTS], *out[MOST_OUTPUTS];
  storage *in_memory[MOST_INPUTS];
  const box *in_box, *out_box; /* where each part lies in its whole tensor */
  const gt_shape *in_shape, *out_shape;
  const global *const *in_whole; /* for a `run` that takes a split input a piece at a time */
  bool accumulate;
} op_run;

/* A tensor as the forward pass met it. */
typedef struct tensor_record {
  gt_shape shape;
  gt_dtype dtype;
  bool is_parameter;
  gt_layout layout;
} tensor_record;

/* What a gradient is given. It runs in a scope of its own, with autocast and the tape off. */
typedef struct op_backward {
  const op *op;
  const void *attributes;
  /* What the op `saves`. Inputs are in the dtype and layout that its kernel used, so the same ops
   * on them mirror the forward signature. */
  gt_tensor in[MOST_INPUTS], out[MOST_OUTPUTS];
  const tensor_record
      *input; /* with the dtype that each came in, and the layout that it was used in */
  gt_tensor dout[MOST_OUTPUTS]; /* GT_NONE for an output that nothing used */
  gt_tensor dout_addend; /* if the op `adds_gradients`: GT_NONE, or a term to add to dout[0] */
  bool needs[MOST_INPUTS];
  gt_tensor existing[MOST_INPUTS]; /* an input's gradient so far, for op_call's `accumulate` */
  gt_tensor din[MOST_INPUTS];      /* to be set: the input's shape, in any float dtype and layout */
} op_backward;

#define INPUT(i) (1U << (i))
#define OUTPUT(i) (1U << (MOST_INPUTS + (i)))

struct op {
  const char *name;     /* its row in the autocast table */
  const char *operands; /* the inputs' names, for messages: "a,b" */
  int inputs;
  unsigned optional;    /* INPUT bits */
  unsigned no_gradient; /* INPUT and OUTPUT bits of floats that are constants */
  int variant;          /* tells apart the ops that share their functions */

  /* The first `planned_bytes` of the attributes, which have no padding, decide the plan. */
  size_t attribute_bytes, planned_bytes;
  /* The first `compared_bytes` count in the lineage (engine/lineage.h). They have no padding,
   * pointer or gt_shape, whose unused dimensions may hold anything. */
  size_t compared_bytes;

  /* The layout rule, as in sbp/rule.h. Where `infer` or `compose` decides it, `rule_text` says how.
   */
  const char *factors, *whole, *linear, *rule_text;
  const char *mismatch, *remedy; /* for the message when the inputs do not fit the factors */

  /* Optional. Runs once for each plan, on global shapes alone. It checks the inputs, and completes
   * the rule: by default every output has the first input's dtype. Changing an input's dtype there
   * has it converted, and changing its layout has the signature chosen as if it came so. */
  bool (*infer)(const op_call *call, layout_rule *rule);

  /* An op has one of the next four. */
  void (*run)(const op_run *run);
  /* Fills in a recipe, whose results start as the outputs, so that fusion decides when it runs. It
   * may not follow any array's address. */
  void (*describe)(const op_run *run, recipe *r);
  /* Sets the strides and address of `out`. If it gives false it is called again on a dense copy. */
  bool (*view)(const op_run *run, array *out);
  /* Written with other ops, inside a scope and with autocast off. `dtypes` has what autocast made
   * of the inputs. With no `backward` of its own, those ops are recorded. It never gives a view of
   * an input. */
  bool (*compose)(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs);

  /* Optional: a second plan, which sends rows to the ranks that the data names (routed.h). */
  const struct routed_form *routed;

  /* For a view: does to `base` what gt_write(view, start, source) stands for. */
  bool (*write_back)(const void *attributes, gt_tensor view, gt_tensor base, const int64_t *start,
                     gt_tensor source);

  /* For an op whose rule is `realigned`: the region of an input that a part of the output, which is
   * not empty, is made from. The kernel gets that region in place of a shard. */
  box (*needs)(const op_run *run, int input, const box *part);

  /* Optional. Whether a constant among the attributes is infinite, for GESTALT_CHECK=finite. */
  bool (*has_infinite_constant)(const op_run *run);

  /* Optional. Gives a new output strides that are not row-major. */
  void (*arrange)(const op_run *run, int output, array *out);

  unsigned channels_last; /* INPUT and OUTPUT bits of those that the kernel needs in that order */
  unsigned inlines;   /* INPUT bits of those that `describe` takes while they are still pending */
  bool by_rows;       /* a product, whose first input may still be arriving (fusion/pieces.h) */
  bool starts_origin; /* its result may be logits (origin.h) */
  bool is_layer_loss; /* it works with a whole f32 gradient of its second input, a weight */
  bool is_costly;     /* a product or attention, whose results a recomputation may keep */
  bool elementwise;   /* each element of its result comes from the same one of each input */
  bool strided;       /* the kernel takes any strides; otherwise its inputs are made dense */
  bool strided_rows;  /* it takes any with which an input is still a matrix of its last dimension */
  bool keeps_order;   /* its outputs are channels-last if an input of their shape is */
  bool widens;        /* it widens floats as it reads them, so they need no cast first */
  bool accumulates;   /* it can add to its first output */

  unsigned saves;                      /* INPUT and OUTPUT bits of what `backward` is given */
  void (*backward)(op_backward *pass); /* NULL if there is no gradient */
  bool bilinear;          /* each of the first two inputs is saved only for the other's gradient */
  bool is_quotient;       /* so is the first input, though not the second */
  bool narrow_gradient;   /* `backward` takes a dout that is narrower than the output */
  bool passes_gradient;   /* `backward` only boxes dout or hands it on, so any layout will do */
  bool adds_gradients;    /* `backward` can add two terms of its first dout as it reads them */
  bool measures_gradient; /* `backward` may want the largest magnitude of its first dout */
  bool frees_inputs;      /* `backward` releases a saved input as soon as it is done with it */
  bool internal;          /* only gradients and composites use it, so it has no row */
  /* Optional, for an op with two ways to one gradient: the INPUT bits that a pass leaves out. */
  unsigned (*unused_inputs)(const struct node *n);
};

/* For `describe`: adds an input to the recipe as this view of it, or as absent if that is NULL. */
static inline recipe_operand *describe_input(recipe *r, const op_run *run, int input,
                                             const array *view) {
  return recipe_add(r, view, run->in_memory[input]);
}

/* Sets MOST_OUTPUTS handles: GT_NONE for outputs that the op lacks, and FAILED if it fails. */
bool op_apply_all(const op_call *call, gt_tensor *outputs);
/* Gives the first output. */
gt_tensor op_apply(const op_call *call);

/* Raises "name: problem: a is [2, 3] f32 S(0), b is .... Remedy". The remedy may be NULL. */
bool op_refuse(const op_call *call, const char *remedy, const char *problem, ...) GT_PRINTF(3, 4);
/* Points at an input's name, which ends at a comma. */
const char *op_operand_name(const op *definition, int input);

#endif
