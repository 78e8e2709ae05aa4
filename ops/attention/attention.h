/* What the files of the attention op share. Its gradient is a second op, which takes the same
 * attributes and the same inputs, followed by four more. */
#ifndef OPS_ATTENTION_ATTENTION_H
#define OPS_ATTENTION_ATTENTION_H

#include "engine/op.h"
#include "kernels/attention.h"
#include "ops/attention/layout.h"

/* The inputs. The first three have the same numbers as ROLE_QUERY, ROLE_KEY and ROLE_VALUE. The
 * backward op's outputs are the gradients of the first four, in the same order. */
enum {
  IN_QUERY,
  IN_KEY,
  IN_VALUE,
  IN_BIAS,
  IN_QUERY_STARTS,
  IN_KEY_STARTS,
  IN_KEY_LENGTHS,
  FORWARD_INPUTS,
  IN_OUT = FORWARD_INPUTS,
  IN_LSE,
  IN_DOUT,
  IN_CORRECTION, /* present if the bias is */
  BACKWARD_INPUTS
};

typedef struct attention_attributes {
  /* The fields before `diagonal_offset` are part of the key under which the op's plan is cached. A
   * role that is interleaved in another's tensor has that tensor's layout. */
  gt_attention_layout layouts[ROLES];
  int32_t holders[ROLE_OUTPUT]; /* the input that holds each role */
  int16_t needs_dbias, has_dropout;
  int64_t head_size;                  /* 0 if not given */
  int64_t longest_query, longest_key; /* likewise */

  int64_t diagonal_offset, window; /* from here on, the fields do not affect the plan */
  double scale, dropout;
  random_key dropout_key;
  gt_attention_mask mask;
  attention_backend backend;
} attention_attributes;

static inline const layout_form *role_form(const attention_attributes *attributes,
                                           attention_role role) {
  return layout_form_of(attributes->layouts[role]);
}

/* A bound on the length of one sequence among `tokens`. */
static inline int64_t longest_among(int64_t tokens, int64_t stated) {
  return stated ? min64(stated, tokens) : tokens;
}

/* Refuses a call because of one role's layout, and lists those that its tensor could have. */
bool attention_refuse_layout(const op_call *call, attention_role role, const char *problem);

bool attention_infer(const op_call *call, layout_rule *rule);
bool attention_backward_infer(const op_call *call, layout_rule *rule);
void attention_arrange(const op_run *run, int output, array *out);
void attention_run(const op_run *run);
void attention_backward_run(const op_run *run);

/* In place of the kernels, where the keys are split by token. `memory` has each input's. */
void attention_in_pieces(const op_run *run, const attention_args *args, storage *const *memory);
void attention_backward_in_pieces(const op_run *run, const attention_backward_args *args,
                                  storage *const *memory);

#endif
