/* The layouts of attention's tensors, such as BMHK. Here a layout is an order of dimensions, and
 * has nothing to do with SBP. One table serves the parser, the checks and the messages. */
#ifndef OPS_ATTENTION_LAYOUT_H
#define OPS_ATTENTION_LAYOUT_H

#include "gestalt/attention.h"
#include "runtime/array.h"

typedef enum attention_role { ROLE_QUERY, ROLE_KEY, ROLE_VALUE, ROLE_OUTPUT, ROLES } attention_role;

/* The channels of a head always lie along the last dimension. */
typedef struct layout_form {
  const char *name;
  int ndim;
  int row_dim; /* the batch dimension; negative if sequences are packed end to end */
  int token_dim, head_dim;
  int parts; /* 1, or 2 if key and value are interleaved, or 3 if the query is too */
  gt_attention_layout unfused;
} layout_form;

/* NULL for a value outside the table. */
const layout_form *layout_form_of(gt_attention_layout layout);

static inline bool form_is_packed(const layout_form *form) {
  return form->row_dim < 0;
}

/* Whether heads and channels share the last dimension. */
static inline bool form_merges_heads(const layout_form *form) {
  return form->head_dim == form->ndim - 1;
}

bool form_holds(const layout_form *form, attention_role role);
/* The names of the layouts that can hold the role in `ndim` dimensions, or in any number if that is
 * negative, as in "BMHK, BHMK, MBHK". Empty if there are none. */
label forms_holding(attention_role role, int64_t ndim);

int64_t form_rows(const layout_form *form, const gt_shape *shape);
int64_t form_heads(const layout_form *form, const gt_shape *shape, int64_t head_size);
/* `heads` is positive. */
int64_t form_head_size(const layout_form *form, const gt_shape *shape, int64_t heads);
/* The role's elements as [rows, tokens, heads, head size]. The last stride of `whole` is 1. */
array form_view(const layout_form *form, attention_role role, const array *whole,
                int64_t head_size);

#endif
