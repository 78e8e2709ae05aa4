/* From a scenario to its tensors on the host, and the results that they should give. */
#include "tests/attention/reference.h"
#include "tests/attention_op/scenario.h"

#include <math.h>

static int serial;

bool layout_is_packed(gt_attention_layout layout) {
  return gt_attention_layout_name(layout)[0] == '(';
}

int layout_parts(gt_attention_layout layout) {
  const char *digit = strpbrk(gt_attention_layout_name(layout), "23");
  return digit ? *digit - '0' : 1;
}

int layout_dim(gt_attention_layout layout, char letter) {
  int dim = 0;
  bool merged = false;
  for (const char *c = gt_attention_layout_name(layout); *c != letter; c++) {
    merged = *c == '(' || (merged && *c != ')');
    dim += !merged;
  }
  return dim;
}

/* Brackets change a tensor's shape but not the order of its elements. */
static gt_shape place_role(role *r, gt_attention_layout layout, int which, const int64_t sizes[4]) {
  static const char letters[] = "BMHK";
  const char *name = gt_attention_layout_name(layout);
  gt_shape shape = {layout_dim(layout, 'K') + 1, {1, 1, 1, 1}};
  int64_t strides[4] = {0};
  int64_t stride = 1;
  for (int at = (int)strlen(name) - 1; at >= 0; at--) {
    if (name[at] == '(' || name[at] == ')')
      continue;
    const char *letter = strchr(letters, name[at]);
    int64_t size = letter ? sizes[letter - letters] : name[at] - '0';
    if (letter)
      strides[letter - letters] = stride;
    else
      r->first = (name[at] == '3' ? which : which - KEY) * stride;
    shape.dims[layout_dim(layout, name[at])] *= size;
    stride *= size;
  }
  r->row_stride = strides[0];
  r->token_stride = strides[1];
  r->head_stride = strides[2];
  return shape;
}

static int64_t or_else(int64_t value, int64_t fallback) {
  return value ? value : fallback;
}

static int64_t total_of(const scenario *is, const int64_t *lengths, int64_t *longest) {
  int64_t total = is->padding;
  for (int64_t i = 0; i < is->sequences; i++) {
    total += lengths[i];
    *longest = max64(*longest, lengths[i]);
  }
  return total;
}

static void fill_defaults(data *d) {
  scenario *is = &d->is;
  is->dtype = (gt_dtype)or_else(is->dtype, GT_F64);
  is->layout = (gt_attention_layout)or_else(is->layout, GT_BMHK);
  is->key_layout = (gt_attention_layout)or_else(is->key_layout, is->layout);
  is->value_layout = (gt_attention_layout)or_else(is->value_layout, is->key_layout);
  d->packed = layout_is_packed(is->layout);
  is->output_layout =
      (gt_attention_layout)or_else(is->output_layout, d->packed ? GT_BM_HK : GT_BMHK);
  is->rows = d->packed ? 1 : max64(or_else(is->rows, 2), 0);
  is->queries = or_else(is->queries, 7);
  is->keys = max64(or_else(is->keys, is->queries), 0);
  is->queries = max64(is->queries, 0);
  is->heads = max64(or_else(is->heads, 2), 0);
  is->key_heads = or_else(is->key_heads, is->heads);
  is->head_size = or_else(is->head_size, 8);
  is->value_size = or_else(is->value_size, is->head_size);
  is->placement = is->placement ? is->placement : gt_placement_all(test_device);
  if (!is->has_key_slots)
    memcpy(is->key_slots, is->query_lengths, sizeof is->key_slots);
  if (!is->sequences)
    return;
  is->queries = total_of(is, is->query_lengths, &d->longest_query);
  is->keys = total_of(is, is->key_slots, &d->longest_key);
}

static void make_tensor(data *d, int which, gt_shape shape) {
  double *values = test_scratch(shape_count(&shape) + 1, sizeof *values);
  for (int64_t i = 0; i < shape_count(&shape); i++)
    values[i] = test_round(d->is.dtype, test_uniform(-1.5, 1.5));
  d->tensors[which] = (host_tensor){shape, values};
}

static void make_role(data *d, int which, gt_attention_layout layout, bool left_out) {
  const scenario *is = &d->is;
  bool of_keys = which == KEY || which == VALUE;
  const int64_t sizes[] = {is->rows, of_keys ? is->keys : is->queries,
                           of_keys ? is->key_heads : is->heads,
                           which <= KEY ? is->head_size : is->value_size};
  gt_shape shape = place_role(&d->roles[which], layout, which, sizes);
  d->roles[which].tensor = left_out ? d->roles[which - 1].tensor : which;
  if (!left_out)
    make_tensor(d, which, shape);
}

static void make_table(data *d, int which, const int64_t *lengths) {
  const scenario *is = &d->is;
  const bool totals = which != KEY_LENGTHS;
  const int64_t count = max64(is->sequences, 1);
  gt_shape shape = GT_SHAPE(is->rows, count + totals);
  if (d->packed || !is->sequences)
    shape = GT_SHAPE(shape_count(&shape));
  make_tensor(d, which, shape);
  for (int64_t row = 0; row < is->rows; row++) {
    double *next = d->tensors[which].values + row * (count + totals);
    if (totals)
      *next++ = 0;
    for (int64_t i = 0; i < count; i++)
      next[i] = (double)lengths[(row + i) % or_else(is->sequences, MOST_SEQUENCES)] +
                (totals ? next[i - 1] : 0);
  }
}

static void spoil(data *d, int which, int64_t row, int64_t begin, int64_t end) {
  const role *r = &d->roles[which];
  int64_t heads = which == QUERY ? d->is.heads : d->is.key_heads;
  int64_t size = which == VALUE ? d->is.value_size : d->is.head_size;
  for (int64_t token = begin; token < end; token++)
    for (int64_t i = 0; i < heads * size; i++)
      d->tensors[r->tensor].values[role_at(r, row, token, i / size) + i % size] = NAN;
}

static void spoil_unused(data *d, int64_t row) {
  const scenario *is = &d->is;
  const int64_t count = max64(is->sequences, 1);
  const double *starts = d->tensors[KEY_STARTS].values;
  const double *lengths = d->tensors[KEY_LENGTHS].values;
  spoil(d, QUERY, row, is->queries - is->padding, is->queries);
  for (int which = KEY; which <= VALUE; which++) {
    spoil(d, which, row, is->keys - is->padding, is->keys);
    for (int64_t i = 0; lengths && i < count; i++) {
      int64_t begin = starts ? (int64_t)starts[row * (count + 1) + i] : 0;
      int64_t end = starts ? (int64_t)starts[row * (count + 1) + i + 1] : is->keys;
      spoil(d, which, row, begin + (int64_t)lengths[row * count + i], end);
    }
  }
}

static label describe(const scenario *is) {
  label text = {""};
  label_append(&text, "%s %s %s%s %s%s %s", gt_dtype_name(is->dtype),
               gt_attention_layout_name(is->layout), is->key_left_out ? "in " : "",
               gt_attention_layout_name(is->key_layout), is->value_left_out ? "in " : "",
               gt_attention_layout_name(is->value_layout),
               gt_attention_layout_name(is->output_layout));
  gt_shape sizes = GT_SHAPE(is->rows, is->queries, is->keys, is->heads, is->key_heads,
                            is->head_size, is->value_size, is->sequences);
  label_append(&text, ", sizes %s, mask %d, bias %s", shape_text(&sizes).text, (int)is->mask,
               shape_text(&is->bias).text);
  return text;
}

data *data_create(scenario is) {
  static data made;
  data *d = &made;
  *d = (data){.is = is};
  fill_defaults(d);
  is = d->is;
  test_case("case %d, %s", ++serial, describe(&is).text);
  make_role(d, QUERY, is.layout, false);
  make_role(d, KEY, is.key_layout, is.key_left_out);
  make_role(d, VALUE, is.value_layout, is.value_left_out);
  make_role(d, OUT, is.output_layout, false);
  if (is.bias.ndim)
    make_tensor(d, BIAS, is.bias);
  if (is.sequences) {
    make_table(d, QUERY_STARTS, is.query_lengths);
    make_table(d, KEY_STARTS, is.key_slots);
  }
  if (is.has_key_lengths)
    make_table(d, KEY_LENGTHS, is.used_keys);
  for (int64_t row = 0; row < is.rows; row++)
    spoil_unused(d, row);
  return d;
}

static void fill_kept(const void *context, int64_t row, int64_t head, int64_t query, bool *kept) {
  const data *d = context;
  const double *mask = d->kept + ((row * d->is.queries + query) * d->is.heads + head) * d->is.keys;
  for (int64_t key = 0; key < d->is.keys; key++)
    kept[key] = mask[key] != 0;
}

static reference_operand operand_of(const data *d, const results *to, int which) {
  const role *r = &d->roles[which];
  return (reference_operand){d->tensors[r->tensor].values + r->first, to->of[r->tensor] + r->first,
                             r->row_stride, r->token_stride, r->head_stride};
}

results expected_results(const data *d, gt_dtype rounding) {
  const scenario *is = &d->is;
  const bool has_scale = is->scale != 0 || signbit(is->scale);
  results to;
  for (int which = QUERY; which <= OUT; which++)
    to.of[which] = test_scratch(shape_count(&d->tensors[which].shape), sizeof(double));
  const reference_call call = {.rows = is->rows,
                               .queries = is->queries,
                               .keys = is->keys,
                               .heads = is->heads,
                               .key_heads = is->key_heads,
                               .head_size = is->head_size,
                               .value_size = is->value_size,
                               .query = operand_of(d, &to, QUERY),
                               .key = operand_of(d, &to, KEY),
                               .value = operand_of(d, &to, VALUE),
                               .out = operand_of(d, &to, OUT),
                               .sequences = is->sequences,
                               .query_starts = d->tensors[QUERY_STARTS].values,
                               .key_starts = d->tensors[KEY_STARTS].values,
                               .key_lengths = d->tensors[KEY_LENGTHS].values,
                               .causal = is->mask != GT_MASK_NONE,
                               .from_bottom_right = is->mask == GT_CAUSAL_FROM_BOTTOM_RIGHT,
                               .offset = is->offset,
                               .window = is->mask == GT_MASK_NONE ? 0 : is->window,
                               .scale = has_scale ? is->scale : pow((double)is->head_size, -0.5),
                               .bias = d->tensors[BIAS].values,
                               .dbias = to.of[BIAS],
                               .bias_shape = is->bias,
                               .bias_by_sequence = d->packed,
                               .dropout = is->dropout,
                               .fill_kept = fill_kept,
                               .context = d};
  reference_attention(&call, rounding);
  return to;
}
