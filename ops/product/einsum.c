/* Sums of products over labelled dimensions: einsum, and the ops that are cases of it. */
#include "ops/product/contraction.h"
#include "ops/reduction/lines.h"

#include <ctype.h>
#include <inttypes.h>

/* A label is a letter. The dimensions of "..." have the numbers up to GT_MAX_DIMS, which is the
 * last.
 */
enum { LABELS = 128 };

typedef struct label_list {
  char text[2 * GT_MAX_DIMS + 1];
} label_list;

typedef struct term {
  gt_tensor value;
  label_list labels;
} term;

static int count_of(const label_list *list) {
  return (int)strlen(list->text);
}

static bool has(const label_list *list, char name) {
  return strchr(list->text, name) != NULL;
}

static void append(label_list *list, char name) {
  list->text[count_of(list)] = name;
}

static label_list joined(label_list first, const label_list *second) {
  for (const char *name = second->text; *name; name++)
    append(&first, *name);
  return first;
}

/* Those of `list` that are in `other`, or those that are not. */
static label_list filtered(const label_list *list, const label_list *other, bool shared) {
  label_list kept = {{0}};
  for (const char *name = list->text; *name; name++)
    if (has(other, *name) == shared)
      append(&kept, *name);
  return kept;
}

static gt_dims dims_named(const term *t, const label_list *names) {
  gt_dims dims = {0};
  for (const char *name = names->text; *name; name++)
    dims.dims[dims.ndim++] = strchr(t->labels.text, *name) - t->labels.text;
  return dims;
}

static gt_tensor arranged(const term *t, label_list order) {
  return strcmp(order.text, t->labels.text) ? gt_permute(t->value, dims_named(t, &order))
                                            : t->value;
}

static void drop_label(term *t, int dim) {
  memmove(&t->labels.text[dim], &t->labels.text[dim + 1], sizeof t->labels.text - (size_t)dim - 1);
}

/* Keeps the diagonal of two dimensions in the first. It is a masked sum, and so keeps any split. */
static gt_tensor diagonal_sum(gt_tensor x, int first, int second) {
  gt_tensor kept =
      gt_masked_fill(x, gt_ne(positions_along(x, first), positions_along(x, second)), 0);
  return gt_sum(kept, GT_DIMS(second), false);
}

/* Leaves the term with distinct labels, and with none that is only broadcast. */
static void simplify(term *t, const int64_t *sizes) {
  gt_shape shape = gt_shape_of(t->value);
  gt_dtype dtype = gt_dtype_of(t->value);
  for (int d = count_of(&t->labels) - 1; d >= 0; d--) {
    int first = (int)(strchr(t->labels.text, t->labels.text[d]) - t->labels.text);
    if (shape.dims[d] != sizes[(int)t->labels.text[d]])
      t->value = gt_squeeze(t->value, GT_DIMS(d));
    else if (first < d)
      t->value = as_dtype(diagonal_sum(t->value, first, d), dtype);
    else
      continue;
    drop_label(t, d);
  }
}

/* Of a term's labels, those that `result` or any of these other terms has. */
static label_list still_needed(const term *t, const term *others, int count,
                               const label_list *result) {
  label_list kept = {{0}};
  for (const char *name = t->labels.text; *name; name++) {
    bool needed = has(result, *name);
    for (const term *other = others; other < others + count; other++)
      needed |= other != t && has(&other->labels, *name);
    if (needed)
      append(&kept, *name);
  }
  return kept;
}

static void sum_to(term *t, label_list kept) {
  label_list summed = filtered(&t->labels, &kept, false);
  if (count_of(&summed) > 0)
    t->value = gt_sum(t->value, dims_named(t, &summed), false);
  t->labels = kept;
}

/* A view that broadcasts against a tensor with these labels. */
static gt_tensor spread_over(const term *t, const label_list *all) {
  gt_tensor view = arranged(t, filtered(all, &t->labels, true));
  for (int d = 0; d < count_of(all); d++)
    view = has(&t->labels, all->text[d]) ? view : gt_unsqueeze(view, d);
  return view;
}

/* Replaces `b` by the product, summed over the shared labels that are not `kept`. */
static bool multiply(const op_call *call, const term *a, term *b, const label_list *kept) {
  label_list shared = filtered(&a->labels, &b->labels, true);
  label_list batch = filtered(&shared, kept, true);
  label_list inner = filtered(&shared, kept, false);
  label_list rows = filtered(&a->labels, &shared, false);
  label_list columns = filtered(&b->labels, &shared, false);
  label_list all = joined(joined(batch, &rows), &columns);
  if (count_of(&all) > GT_MAX_DIMS)
    return op_refuse(call, NULL, "a product would have more than %d dimensions", GT_MAX_DIMS);
  gt_dtype dtype = dtype_promote(gt_dtype_of(a->value), gt_dtype_of(b->value));
  if (count_of(&inner) == 0)
    b->value = gt_mul(as_dtype(spread_over(a, &all), dtype), as_dtype(spread_over(b, &all), dtype));
  else if (!dtype_is_float(dtype))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  else
    b->value = contract(
        as_dtype(arranged(a, joined(joined(batch, &rows), &inner)), dtype),
        as_dtype(arranged(b, joined(joined(batch, &inner), &columns)), dtype),
        (contraction){count_of(&batch), count_of(&rows), count_of(&inner), count_of(&columns)});
  b->labels = all;
  return !gt_is_null(b->value);
}

static bool find_sizes(const op_call *call, const term *terms, int count, int64_t *sizes) {
  for (int name = 0; name < LABELS; name++)
    sizes[name] = 1;
  for (const term *t = terms; t < terms + count; t++) {
    gt_shape shape = gt_shape_of(t->value);
    for (int d = 0; d < shape.ndim; d++) {
      int64_t *size = &sizes[(int)t->labels.text[d]];
      int64_t on_diagonal = shape.dims[strchr(t->labels.text, t->labels.text[d]) - t->labels.text];
      if (shape.dims[d] != on_diagonal ||
          (*size != 1 && shape.dims[d] != 1 && shape.dims[d] != *size))
        return op_refuse(call, NULL,
                         "sizes %" PRId64 " and %" PRId64 " belong together, but differ",
                         shape.dims[d] != on_diagonal ? on_diagonal : *size, shape.dims[d]);
      *size = shape.dims[d] == 1 ? *size : shape.dims[d];
    }
  }
  return true;
}

static gt_tensor sum_of_products(const op_call *call, term *terms, int count,
                                 const label_list *result) {
  int64_t sizes[LABELS];
  if (!find_sizes(call, terms, count, sizes))
    return FAILED;
  for (int i = 0; i < count; i++)
    simplify(&terms[i], sizes);
  for (int i = 0; i < count; i++)
    sum_to(&terms[i], still_needed(&terms[i], terms, count, result));
  for (int i = 1; i < count; i++) {
    label_list kept = still_needed(&terms[i], terms + i, count - i, result);
    if (!multiply(call, &terms[i - 1], &terms[i], &kept))
      return FAILED;
  }
  const term *last = &terms[count - 1];
  bool is_new = count > 1 && !strcmp(last->labels.text, result->text);
  return is_new ? last->value : gt_contiguous(arranged(last, *result));
}

/* Reads one tensor's labels, up to a comma, an arrow or the end. Its "..." has `*dotted`
 * dimensions, or if that is negative, what is left of `ndim`, to which it is then set. */
static bool read_labels(const char **equation, int64_t ndim, int64_t *dotted, label_list *list) {
  label_list letters = {{0}};
  int dots_at = -1;
  for (; **equation && !strchr(",-", **equation); ++*equation) {
    if (dots_at < 0 && !strncmp(*equation, "...", 3)) {
      dots_at = count_of(&letters);
      *equation += 2;
    } else if (isascii(**equation) && isalpha(**equation) && count_of(&letters) < GT_MAX_DIMS) {
      append(&letters, **equation);
    } else if (**equation != ' ') {
      return false;
    }
  }
  *dotted = dots_at < 0 ? 0 : *dotted < 0 ? max64(ndim - count_of(&letters), 0) : *dotted;
  for (int i = 0; i <= count_of(&letters); i++) {
    for (int64_t left = i == dots_at ? *dotted : 0; left > 0; left--)
      append(list, (char)(GT_MAX_DIMS + 1 - left));
    if (letters.text[i])
      append(list, letters.text[i]);
  }
  return true;
}

/* With no arrow, the result has "...", and then in order the letters that occur once. */
static bool read_result(const char *equation, int64_t dotted, const int *uses, label_list *result) {
  if (*equation) {
    if (strncmp(equation, "->", 2) != 0)
      return false;
    equation += 2;
    return read_labels(&equation, 0, &dotted, result) && !*equation;
  }
  for (int name = 1; name < LABELS && count_of(result) <= GT_MAX_DIMS; name++)
    if (name <= GT_MAX_DIMS ? uses[name] > 0 : uses[name] == 1)
      append(result, (char)name);
  return true;
}

static bool einsum_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const char *whole = call->attributes;
  const char *equation = whole;
  term terms[MOST_INPUTS] = {0};
  int uses[LABELS] = {0};
  int64_t most_dotted = 0;
  int count = 0;
  for (; count < MOST_INPUTS && dtypes[count]; count++) {
    term *t = &terms[count];
    int64_t ndim = gt_shape_of(call->in[count]).ndim;
    int64_t dotted = -1;
    t->value = call->in[count];
    if ((count > 0 && *equation++ != ',') || !read_labels(&equation, ndim, &dotted, &t->labels) ||
        count_of(&t->labels) != ndim)
      return op_refuse(call, NULL, "\"%.200s\" does not give tensor %d a letter for each dimension",
                       whole, count);
    most_dotted = max64(most_dotted, dotted);
    for (const char *name = t->labels.text; *name; name++)
      uses[(int)*name]++;
  }
  label_list result = {{0}};
  if (*equation == ',')
    return op_refuse(call, NULL, "\"%.200s\" describes more tensors than were given", whole);
  bool valid =
      read_result(equation, most_dotted, uses, &result) && count_of(&result) <= GT_MAX_DIMS;
  for (const char *name = result.text; *name; name++)
    valid &= uses[(int)*name] > 0 && strchr(result.text, *name) == name;
  if (!valid)
    return op_refuse(call, NULL,
                     "the result of \"%.200s\" must have at most %d dimensions, with "
                     "distinct letters that the tensors have",
                     whole, GT_MAX_DIMS);
  outputs[0] = sum_of_products(call, terms, count, &result);
  return true;
}

#define AS_PRODUCTS "as matmul, with any dimension split"

static const op EINSUM = {.name = "einsum",
                          .operands = "0,1,2,3,4,5,6,7,8,9,10,11",
                          .inputs = MOST_INPUTS,
                          .optional = INPUT(MOST_INPUTS) - 1,
                          .rule_text = AS_PRODUCTS,
                          .compose = einsum_compose};

gt_tensor gt_einsum(const char *equation, const gt_tensor *tensors, int count) {
  op_call call = {.op = &EINSUM, .attributes = equation};
  if (!equation || !tensors || count < 1 || count > MOST_INPUTS) {
    gt_fail("einsum: it needs an equation, and from 1 to %d tensors", MOST_INPUTS);
    return FAILED;
  }
  for (int i = 0; i < count; i++)
    if (!handle_resolve("einsum", call.in[i] = tensors[i]))
      return FAILED;
  return op_apply(&call);
}

/* Labels a tensor's dimensions with the letters from `first` on. */
static term lettered(gt_tensor t, char first) {
  term made = {.value = t};
  for (int d = 0; d < gt_shape_of(t).ndim; d++)
    append(&made.labels, (char)(first + d));
  return made;
}

static bool tensordot_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const gt_dims *pairs = call->attributes;
  term terms[] = {lettered(call->in[0], 'a'), lettered(call->in[1], 'A')};
  if (pairs[0].ndim != pairs[1].ndim || pairs[0].ndim < 0 || pairs[0].ndim > GT_MAX_DIMS)
    return op_refuse(call, NULL, "the two lists must be as long as each other");
  for (int i = 0; i < pairs[0].ndim; i++) {
    int64_t in_a = pairs[0].dims[i];
    int64_t in_b = pairs[1].dims[i];
    if (!dim_resolve(call->op->name, count_of(&terms[0].labels), &in_a) ||
        !dim_resolve(call->op->name, count_of(&terms[1].labels), &in_b))
      return false;
    char name = terms[0].labels.text[in_a];
    if (has(&terms[1].labels, name) || has(&terms[0].labels, terms[1].labels.text[in_b]))
      return op_refuse(call, NULL, "a dimension is listed twice");
    terms[1].labels.text[in_b] = name;
  }
  label_list of_b = filtered(&terms[1].labels, &terms[0].labels, false);
  label_list result = joined(filtered(&terms[0].labels, &terms[1].labels, false), &of_b);
  gt_tensor sum = sum_of_products(call, terms, 2, &result);
  outputs[0] = gt_is_null(sum) ? sum : as_dtype(sum, dtype_promote(dtypes[0], dtypes[1]));
  return true;
}

static const op TENSORDOT = {.name = "tensordot",
                             .operands = "a,b",
                             .inputs = 2,
                             .rule_text = AS_PRODUCTS,
                             .compose = tensordot_compose};

gt_tensor gt_tensordot(gt_tensor a, gt_tensor b, gt_dims a_dims, gt_dims b_dims) {
  return op_apply(
      &(op_call){.op = &TENSORDOT, .in = {a, b}, .attributes = (gt_dims[]){a_dims, b_dims}});
}

static bool bilinear_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_shape a = gt_shape_of(call->in[0]);
  gt_shape b = gt_shape_of(call->in[1]);
  gt_shape weight = gt_shape_of(call->in[2]);
  gt_shape bias = dtypes[3] ? gt_shape_of(call->in[3]) : GT_SHAPE(weight.dims[0]);
  if (a.ndim == 0 || a.ndim != b.ndim || weight.ndim != 3 || a.dims[a.ndim - 1] != weight.dims[1] ||
      b.dims[b.ndim - 1] != weight.dims[2] || bias.ndim != 1 || bias.dims[0] != weight.dims[0])
    return op_refuse(call, NULL, "the shapes must be [..., I], [..., J], [O, I, J] and [O]");
  gt_tensor product =
      gt_einsum("...i,oij,...j->...o", (gt_tensor[]){call->in[0], call->in[2], call->in[1]}, 3);
  outputs[0] = dtypes[3] ? gt_add(product, call->in[3]) : product;
  return true;
}

static const op BILINEAR = {.name = "bilinear",
                            .operands = "a,b,weight,bias",
                            .inputs = 4,
                            .optional = INPUT(3),
                            .rule_text = AS_PRODUCTS,
                            .compose = bilinear_compose};

gt_tensor gt_bilinear(gt_tensor a, gt_tensor b, gt_tensor weight, gt_tensor bias) {
  return op_apply(&(op_call){.op = &BILINEAR, .in = {a, b, weight, bias}});
}

static bool trace_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  if (gt_shape_of(call->in[0]).ndim != 2)
    return op_refuse(call, NULL, "it takes a matrix");
  outputs[0] = gt_sum(diagonal_sum(call->in[0], 0, 1), GT_ALL_DIMS, false);
  return true;
}

static const op TRACE = {.name = "trace",
                         .operands = "x",
                         .inputs = 1,
                         .rule_text = "a split gives P; linear",
                         .compose = trace_compose};

gt_tensor gt_trace(gt_tensor x) {
  return op_apply(&(op_call){.op = &TRACE, .in = {x}});
}
