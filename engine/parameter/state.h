/* What a tensor keeps if it is a model's parameter: its ZeRO layouts, its loans and its cast. */
#ifndef ENGINE_PARAMETER_STATE_H
#define ENGINE_PARAMETER_STATE_H

#include "sbp/global.h"

/* The layouts of a parameter that ZeRO shards. Its value has the layout that it is stored in. */
typedef struct sharding {
  gt_layout used;  /* as ops see it */
  gt_layout state; /* of its optimiser state */
  /* Of its gradient after any backward pass. If this is `used`, the gradient takes the layout of
   * `state` only after the step's last pass. */
  gt_layout gradient;
  gt_dtype term_dtype;    /* that of its gradient on the way to the shards, unless it is its own */
  bool keeps_gathered;    /* a gather lasts until a sharded parameter is written */
  struct tensor *partial; /* this backward pass's gradient, before it is scattered */
  struct tensor *successor; /* the parameter that is likely to be gathered next */
  gt_dtype last_dtype;      /* the dtype that it was last gathered in */
} sharding;

typedef struct parameter_state {
  bool is_parameter;  /* also true of a cast or a view of one */
  sharding *sharding; /* NULL unless ZeRO shards it */

  struct tensor *loans; /* its copies on other placements (loan.h), linked by `next_loan` */
  struct tensor *next_loan;
  struct tensor *lender; /* of a loan, for as long as that lives */
  bool is_loan;

  global cast;          /* its value in autocast's dtype (cached_cast.h) */
  uint64_t cast_writes; /* its count of writes when that was made */
  global cast_scale;    /* for a cast to FP8; its address never changes */
} parameter_state;

#endif
