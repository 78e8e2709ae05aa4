#include "tests/attention_op/scenario.h"

static bool one_in(int64_t count) {
  return test_between(1, count) == 1;
}

/* `parts` has a bit for each number of parts allowed. */
static gt_attention_layout random_layout(bool packed, unsigned parts) {
  for (;;) {
    gt_attention_layout layout = (gt_attention_layout)test_between(FIRST_LAYOUT, LAST_LAYOUT);
    if (layout_is_packed(layout) == packed && parts >> layout_parts(layout) & 1U)
      return layout;
  }
}

static void draw_layouts(scenario *is, bool packed) {
  enum { PLAIN = 1 << 1, TWO = 1 << 2, THREE = 1 << 3 };
  is->layout = random_layout(packed, PLAIN | THREE);
  is->key_left_out = layout_parts(is->layout) == 3 && !one_in(4);
  is->key_layout = is->key_left_out ? is->layout : random_layout(packed, PLAIN | TWO | THREE);
  is->value_left_out = layout_parts(is->key_layout) > 1 && !one_in(4);
  is->value_layout =
      is->value_left_out ? is->key_layout : random_layout(packed, PLAIN | TWO | THREE);
  is->output_layout = random_layout(packed, PLAIN);
}

/* Sets the bias to the shape of the scores. The first sequence is never empty. */
static void draw_lengths(scenario *is, bool packed) {
  is->rows = test_between(1, 5);
  is->queries = test_between(1, 9);
  is->keys = is->key_left_out ? is->queries : test_between(1, 9);
  is->bias = GT_SHAPE(is->rows, is->heads, is->queries, is->keys);
  is->has_key_lengths = one_in(3);
  for (int i = 0; i < MOST_SEQUENCES; i++)
    is->used_keys[i] = test_between(0, is->keys);
  if (!packed && !one_in(3))
    return;
  is->sequences = test_between(1, 4);
  is->padding = test_between(0, 2);
  is->has_key_slots = !is->key_left_out && one_in(2);
  int64_t queries = packed ? 0 : is->padding;
  int64_t keys = queries;
  for (int i = 0; i < is->sequences; i++) {
    is->query_lengths[i] = test_between(i == 0, 5);
    is->key_slots[i] = is->has_key_slots ? test_between(i == 0, 5) : is->query_lengths[i];
    is->used_keys[i] = test_between(0, is->key_slots[i]);
    queries = packed ? max64(queries, is->query_lengths[i]) : queries + is->query_lengths[i];
    keys = packed ? max64(keys, is->key_slots[i]) : keys + is->key_slots[i];
  }
  is->bias = GT_SHAPE(packed ? is->sequences : is->rows, is->heads, queries, keys);
}

static gt_shape random_bias(const gt_shape *scores) {
  gt_shape bias = GT_SCALAR;
  for (int64_t d = one_in(2) ? test_between(0, 3) : scores->ndim; d < scores->ndim; d++)
    bias.dims[bias.ndim++] = one_in(4) ? 1 : scores->dims[d] + (d >= 2 && one_in(3) ? 2 : 0);
  return bias;
}

scenario random_scenario(void) {
  scenario is = {.dtype = one_in(3) ? GT_F32 : GT_F64};
  const bool packed = one_in(3);
  draw_layouts(&is, packed);
  is.key_heads = test_between(1, 4);
  is.heads = is.key_heads * (is.key_left_out ? 1 : test_between(1, 3));
  is.head_size = test_between(1, 6);
  is.value_size = is.value_left_out ? is.head_size : test_between(1, 6);
  draw_lengths(&is, packed);
  is.bias = random_bias(&is.bias);
  is.mask = (gt_attention_mask)test_between(GT_MASK_NONE, GT_CAUSAL_FROM_BOTTOM_RIGHT);
  if (is.mask && one_in(2)) {
    is.offset = test_between(-2, 2);
    is.window = test_between(0, 4);
  }
  is.scale = one_in(4) ? test_uniform(-1, 1) : 0;
  is.dropout = one_in(3) ? 0.3 : 0;
  return is;
}
