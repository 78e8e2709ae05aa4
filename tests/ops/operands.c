#include "tests/ops/operands.h"

#include "engine/handle.h"

#include <math.h>

enum { WEIGHT_STREAM = 10, PART_STREAM = 20, SPECIAL_STREAM = 100 };

static const char SIZE_LETTERS[] = "hmnk";
static const int64_t SIZES[SIZE_SETS][4] = {
    [USUAL] = {2, 5, 3, 7}, [TWO_ROWS] = {3, 2, 4, 8}, [ONES] = {1, 1, 1, 1},
    [NO_M] = {2, 0, 3, 7},  [NO_N] = {2, 5, 0, 7},     [NO_K] = {2, 5, 3, 0},
};

/* pytorch.py has this function, and the values made from it. */
static int64_t noise(int stream, int64_t index, int64_t limit) {
  uint64_t z = ((uint64_t)stream * MOST_ELEMENTS + (uint64_t)index + 1) * 0x9E3779B97F4A7C15U;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
  return (int64_t)(z >> 33) % limit;
}

static double real_value(int stream, int64_t index) {
  return (double)(2 * noise(stream, index, 64) - 63) / 32;
}

static bool is_kind(const char *word, const char *kind) {
  return !strncmp(word, kind, strlen(kind));
}

static int64_t size_of(char letter, size_set sizes) {
  const char *found = strchr(SIZE_LETTERS, letter);
  return found ? SIZES[sizes][found - SIZE_LETTERS] : letter - '0';
}

static double value_of(const char *word, gt_dtype dtype, int64_t limit, int stream, int64_t i) {
  bool positive = word[strcspn(word, "+[")] == '+' || is_kind(word, "fixed");
  if (is_kind(word, "label") && i % 4 == 1)
    return GT_IGNORED_LABEL;
  if (limit > 0)
    return (double)noise(stream, i, limit);
  if (dtype == GT_BOOL)
    return positive || noise(stream, i, 2);
  if (dtype_is_float(dtype) && !is_kind(word, "tied"))
    return positive ? (double)(noise(stream, i, 48) + 16) / 32 : real_value(stream, i);
  if (positive)
    return (double)noise(stream, i, 3) + 1;
  return (double)noise(stream, i, 5) - (dtype == GT_U8 ? 0 : 2);
}

/* An operand gets few or many, and often of one kind alone, since a NaN hides the rest. */
static void add_specials(host_tensor *t, int seed, int operand) {
  static const double specials[] = {INFINITY, -INFINITY, 0, NAN};
  const int stream = SPECIAL_STREAM + 2 * (seed * MOST_OPERANDS + operand);
  const int64_t rarity = (int64_t)1 << (1 + noise(stream, 0, 5));
  const int64_t first = noise(stream, 1, 3);
  const int64_t kinds = 1 + noise(stream, 2, 2) * noise(stream, 3, 4);
  for (int64_t i = 0; i < shape_count(&t->shape); i++) {
    int64_t draw = noise(stream + 1, i, rarity * kinds);
    if (draw < kinds)
      t->values[i] = specials[(first + draw) % 4];
  }
}

void problem_add_specials(problem *p, int count, int seed) {
  p->has_specials = true;
  for (int i = 0; i < count; i++)
    if (dtype_is_float(p->operands[i].dtype))
      add_specials(&p->operands[i], seed, i);
}

/* Counts in `*free_count` the operands whose dtype the variant chooses. */
static gt_dtype dtype_of(const char *word, variant v, int *free_count) {
  if (is_kind(word, "bool"))
    return GT_BOOL;
  if (is_kind(word, "whole") || is_kind(word, "index") || is_kind(word, "label"))
    return v.indices;
  gt_dtype dtype = (*free_count)++ ? v.rest : v.first;
  return is_kind(word, "any") || dtype_is_float(dtype) ? dtype : GT_DTYPE_DEFAULT;
}

bool problem_make(problem *p, const op_case *source, variant v) {
  p->source = source;
  p->variant = v;
  p->count = 0;
  p->differentiable = p->any_dtype = 0;
  p->has_specials = p->never_partial = false;
  int free_count = 0;
  bool resized = v.sizes == USUAL;
  for (const char *word = source->operands; *word; word += strspn(word, " "), p->count++) {
    host_tensor *t = &p->operands[p->count];
    const char *next = word + strcspn(word, "([");
    int64_t limit = *next == '(' ? size_of(next[1], v.sizes) : -1;
    t->dtype = dtype_of(word, v, &free_count);
    t->shape = GT_SCALAR;
    for (next = strchr(word, '[') + 1; *next != ']'; next++) {
      t->shape.dims[t->shape.ndim++] = size_of(*next, v.sizes);
      resized |= size_of(*next, v.sizes) != size_of(*next, USUAL);
    }
    if (!t->dtype || (limit == 0 && shape_count(&t->shape) > 0))
      return false;
    for (int64_t i = 0; i < shape_count(&t->shape); i++)
      t->values[i] = value_of(word, t->dtype, limit, p->count, i);
    if (dtype_is_float(t->dtype) && !is_kind(word, "fixed"))
      p->differentiable |= 1U << p->count;
    p->any_dtype |= (unsigned)is_kind(word, "any") << p->count;
    word = next + 1;
  }
  return resized && (free_count > 1 || v.first == v.rest) && (free_count > 0 || v.first == GT_F64);
}

void problem_widen(problem *wide, const problem *p) {
  *wide = *p;
  wide->variant.autocast = GT_DTYPE_DEFAULT;
  for (int i = 0; i < p->count; i++)
    if (dtype_is_float(p->operands[i].dtype) || p->any_dtype >> i & 1U)
      wide->operands[i].dtype = GT_F64;
}

void host_fill_weights(host_tensor *t, int result) {
  for (int64_t i = 0; i < shape_count(&t->shape); i++)
    t->values[i] = real_value(WEIGHT_STREAM + result, i);
}

/* This rank's term of element `index`. One term makes up the difference: the first, or for an
 * element that is not finite, any. */
static double term_of(const host_tensor *t, const gt_layout *layout, int64_t index) {
  gt_placement placement = layout->placement;
  int terms = 1;
  int mine = 0;
  for (int axis = 0; axis < placement_axes(placement); axis++) {
    if (layout->sbp[axis] != GT_P)
      continue;
    terms *= axis_size(placement, axis);
    mine = mine * axis_size(placement, axis) + member_coordinate(placement, placement->me, axis);
  }
  double rest = t->values[index];
  if (!isfinite(rest))
    mine = (int)((mine + index) % terms);
  for (int term = 1; term < terms; term++) {
    double part = (double)(2 * noise(PART_STREAM + term, index, 16) - 15);
    part /= dtype_is_float(t->dtype) ? 32 : 1;
    rest = term == mine ? part : mine ? rest : rest - part;
  }
  return t->dtype == GT_U8 ? (double)((int64_t)rest & UINT8_MAX) : rest;
}

gt_tensor host_place(const host_tensor *t, gt_layout layout, bool strided) {
  gt_device device = gt_placement_device(layout.placement);
  box held = shard_box(&t->shape, &layout, layout.placement->me);
  array part = array_dense(NULL, t->dtype, device, &held.shape);
  int64_t count = array_count(&part);
  strided &= count > 0;
  for (int d = 0; strided && d < part.shape.ndim; d++)
    part.stride[d] = 2 * shape_span(&part.shape, 0, d);

  static double memory[2 * MOST_ELEMENTS];
  int64_t room = strided ? 2 * count : count;
  memset(memory, 0xFF, (size_t)room * gt_dtype_size(t->dtype));
  for (int64_t i = 0; i < count; i++) {
    int64_t index = 0;
    int64_t address = strided;
    for (int64_t d = part.shape.ndim - 1, rest = i; d >= 0; rest /= part.shape.dims[d--]) {
      int64_t position = rest % part.shape.dims[d];
      index += (held.offset[d] + position) * shape_span(&t->shape, d + 1, t->shape.ndim);
      address += position * part.stride[d];
    }
    element_store(memory, t->dtype, address, term_of(t, &layout, index));
  }

  gt_tensor made = gt_from_host(memory, GT_SHAPE(room), t->dtype, GT_LOCAL(device));
  if (gt_is_null(made))
    return made;
  global *value = &handle_peek(made)->value;
  part.data = strided ? (char *)value->local.data + gt_dtype_size(t->dtype) : value->local.data;
  value->local = part;
  value->shape = t->shape;
  value->layout = layout;
  return made;
}

void host_read(host_tensor *to, gt_tensor from) {
  to->dtype = GT_DTYPE_DEFAULT;
  if (gt_is_null(from))
    return;
  to->dtype = gt_dtype_of(from);
  to->shape = gt_shape_of(from);
  gt_to_host(from, GT_F64, to->values, sizeof to->values);
}
