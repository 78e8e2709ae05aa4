/* A recipe says how to compute one op's local results from other arrays. While it waits, its
 * results are pending: their storages have a size and an address to take views from, but no memory.
 */
#ifndef FUSION_RECIPE_H
#define FUSION_RECIPE_H

#include "kernels/fp8.h"
#include "runtime/allocator.h"

enum { RECIPE_MOST_OPERANDS = 12, RECIPE_MOST_RESULTS = 4 };

typedef enum recipe_kind {
  RECIPE_MAP,     /* as map_args, with operands of the result's shape */
  RECIPE_JOIN,    /* each operand is placed along `dim`, and `fill` is everywhere else */
  RECIPE_SUM,     /* as reduce_args, with `sum_of` for its function */
  RECIPE_PRODUCT, /* this and the rest are as their kernels' arguments, in the orders below */
  RECIPE_NORM,
  RECIPE_NORM_BACKWARD,
  RECIPE_QUANTIZE, /* the transposed e4m3 copy of its first operand, whose maximum is the second */
  RECIPE_ARRIVAL,  /* collectives are filling its result, which has memory: see pieces.h */
} recipe_kind;

enum {
  PRODUCT_A,
  PRODUCT_B,
  PRODUCT_BIAS,
  PRODUCT_A_SCALE,
  PRODUCT_B_SCALE
};                                                                        /* the scales are FP8's */
enum { NORM_X, NORM_ADDEND, NORM_WEIGHT, NORM_BIAS };                     /* operands */
enum { NORM_OUT, NORM_STATISTICS, NORM_SUM };                             /* results */
enum { NORM_SAVED_X, NORM_DY, NORM_SAVED_WEIGHT, NORM_SAVED, NORM_DSUM }; /* operands */
enum { NORM_DX, NORM_DADDEND, NORM_DWEIGHT, NORM_DBIAS };                 /* results */

typedef struct recipe_operand {
  storage *memory; /* NULL for a constant, and for an operand that is absent */
  int64_t offset;  /* of the first element within `memory` */
  array view;      /* whose `data` is not used, since the memory may move or not yet exist */
  map_operand constant;
  int64_t start, step; /* in a join: element i lies at start + i * step */

  /* While the recipe waits, this is on the list of its memory's readers. */
  struct recipe *owner;
  struct recipe_operand *next_reader, **link;
} recipe_operand;

typedef struct recipe_link {
  struct recipe_link *next, *previous;
} recipe_link;

typedef struct recipe {
  recipe_kind kind;
  const char *name; /* of the op, for errors and the profile */
  gt_device device;
  /* Several ranks compute this same result, or the program asked for the same bits on every run. So
   * it may be fused only in ways that change no bit. */
  bool exact;
  bool is_optional; /* it is likely never to be needed, so gt_synchronize leaves it pending */
  bool is_awaited;  /* it is a gradient, so whatever refers to it is sure to read it */
  bool was_inlined; /* a kernel has computed it on the way to something else, and not stored it */
  bool is_measured; /* its largest magnitude will be asked for (maximum.h) */

  map_function function;
  gt_dtype compute;
  reduce_function sum_of;
  int64_t dim;
  double fill, divisor, epsilon;
  bool rms, in_fp8;
  fp8_method fp8;

  recipe_link waiting, suspect; /* its places in the lists of recipe.c */
  uint64_t suspect_since;
  uint64_t serial; /* grows with each that waits, so it comes after those that it reads */

  /* A result that is computed, or that nothing refers to any more, has no storage here. */
  storage *out[RECIPE_MOST_RESULTS];
  array results[RECIPE_MOST_RESULTS]; /* dense; with no dtype if the op lacks that result */
  int count;
  recipe_operand in[RECIPE_MOST_OPERANDS]; /* only `count` of them are initialised */
} recipe;

/* For writing a recipe, which at first is only a description on the stack. */
void recipe_begin(recipe *r, const char *name, gt_device device, bool exact);
/* Adds an operand. `view` is NULL for one that is absent or a constant. */
recipe_operand *recipe_add(recipe *r, const array *view, storage *memory);
/* Makes it a copy of `from` into its first result, converting the dtype. */
void recipe_copy(recipe *r, const array *from, storage *memory);

/* Makes a description wait: its results are now pending, and it keeps its operands' memory. */
recipe *recipe_wait(const recipe *description);
/* A pending storage has been given memory with its value in it, so it needs its recipe no more. */
void recipe_finish(storage *memory);
/* Has the readers of a storage read a copy of it instead. */
void recipe_redirect_readers(storage *from, storage *to);

/* The waiting recipes, newest first. NULL starts the walk and ends it. */
recipe *recipe_older(const recipe *r);

/* A recipe is a suspect once something that it reads is kept for recipes alone. This gives the
 * oldest, and clears it, if it became one at or before `time`. */
recipe *recipe_take_suspect(uint64_t time);
void recipe_suspect_readers(const storage *memory, uint64_t time);
/* Counts the ops that have run. */
extern uint64_t recipe_clock;

/* The product that last began to wait, if it still does. */
extern recipe *recipe_last_product;
/* Marks a pending storage, and those behind it, as unlikely to be needed. */
void recipe_make_optional(const storage *memory);

/* Whether a generated kernel can do it. */
static inline bool recipe_can_be_inlined(const recipe *r) {
  return r->kind == RECIPE_MAP || r->kind == RECIPE_JOIN || r->kind == RECIPE_SUM;
}

static inline bool operand_is_pending(const recipe_operand *o) {
  return o->memory && o->memory->recipe;
}

/* Whether it is all of its storage, in order. */
static inline bool operand_is_whole(const recipe_operand *o) {
  return o->memory && array_is_dense(&o->view) && array_bytes(&o->view) == o->memory->bytes;
}

/* Whether something other than this one operand can still ask for its storage. */
static inline bool operand_is_shared(const recipe_operand *o) {
  return o->memory->references > 0 || o->memory->readers != o || o->next_reader;
}

/* Its elements, if its storage's are at `base`. */
static inline array operand_at(const recipe_operand *o, void *base) {
  array view = o->view;
  view.data = base ? (char *)base + o->offset * (int64_t)gt_dtype_size(view.dtype) : NULL;
  return view;
}

#endif
