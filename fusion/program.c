/* The recipes are walked from the root down. One that is reached at two places is computed twice,
 * unless its coordinates there are equal. */
#include "fusion/program.h"

#include "fusion/writer.h"

/* A recipe is not worth inlining if the kernel would
 * read it with a longer step, or would use less of it, than these. */
enum { LONGEST_STEP = 4, LEAST_SHARE = 4, MOST_SIBLINGS_TRIED = 32 };
enum { MOST_SLICES = 8 };

static int first_summed_dim(const recipe *sum) {
  int d = 0;
  while (sum->in[0].view.shape.dims[d] == sum->results[0].shape.dims[d])
    d++;
  return d;
}

static bool is_sum_of_slices(const recipe *sum) {
  const gt_shape *in = &sum->in[0].view.shape;
  const int d = first_summed_dim(sum);
  return in->dims[d] <= MOST_SLICES && sum->divisor == 0 &&
         shape_count(in) == in->dims[d] * array_count(sum->results) && shape_span(in, 0, d) > 1 &&
         shape_span(in, d + 1, in->ndim) > 1;
}

sum_form sum_form_of(const recipe *sum, int64_t *row_length) {
  const array *in = &sum->in[0].view;
  const array *out = &sum->results[0];
  if (sum->exact || sum->sum_of != REDUCE_SUM || !dtype_is_float(in->dtype) ||
      array_count(in) <= array_count(out))
    return SUM_OTHER;
  if (is_sum_of_slices(sum))
    return SUM_OF_SLICES;
  int64_t leading = 0;
  int64_t trailing = in->shape.ndim;
  while (leading < in->shape.ndim && out->shape.dims[leading] == 1)
    leading++;
  while (trailing > 0 && out->shape.dims[trailing - 1] == 1)
    trailing--;
  const bool of_rows = shape_span(&in->shape, 0, trailing) == array_count(out);
  *row_length = shape_span(&in->shape, of_rows ? trailing : leading, in->shape.ndim);
  if (array_count(in) / *row_length < FEWEST_ROWS)
    return SUM_OTHER;
  if (of_rows)
    return *row_length <= FUSED_LONGEST_ROW ? SUM_OF_ROWS : SUM_OTHER;
  const bool in_f32 = in->dtype != GT_F64 && out->dtype != GT_F64;
  return *row_length == array_count(out) && *row_length <= FUSED_MOST_COLUMNS && in_f32 &&
                 sum->divisor == 0
             ? SUM_OF_COLUMNS
             : SUM_OTHER;
}

static int add_constant(writer *w, map_operand constant) {
  const int slot = take_slot(w, &w->program->constant_count, FUSED_MOST_CONSTANTS);
  if (!w->failed)
    w->program->constants[slot] = constant;
  return slot;
}

static int emit_constant(writer *w, gt_dtype compute, map_operand constant) {
  return emit(w, instruction(FUSED_CONSTANT, compute, FUSED_NONE, add_constant(w, constant)));
}

static int emit_load(writer *w, const recipe_operand *o, const affine *element, int guard) {
  for (int i = 0; i < w->program->instruction_count; i++) {
    const fused_instruction *old = &w->program->instructions[i];
    if (old->kind == FUSED_LOAD && w->plan->accessed[old->slot] == o->memory &&
        (old->guard == guard || old->guard == FUSED_NONE) &&
        !memcmp(&w->program->accesses[old->slot].element, element, sizeof *element))
      return i;
  }
  fused_instruction load =
      instruction(FUSED_LOAD, o->view.dtype, FUSED_NONE, add_access(w, o->memory, element));
  load.guard = (int16_t)guard;
  return emit(w, load);
}

static int emit_cast(writer *w, int value, gt_dtype dtype) {
  const gt_dtype given = (gt_dtype)w->program->instructions[value].dtype;
  fused_instruction cast = instruction(FUSED_MAP, dtype, value, 0);
  cast.compute = (int16_t)dtype_compute(given);
  return given == dtype ? value : emit(w, cast);
}

static int emit_operand(writer *w, visit *reader, const recipe_operand *o, const coordinates *at,
                        int guard);

static int emit_map(writer *w, visit *v, const coordinates *at) {
  const recipe *r = v->memory->recipe;
  fused_instruction map = instruction(FUSED_MAP, r->results[0].dtype, FUSED_NONE, 0);
  map.function = (int16_t)r->function;
  map.compute = (int16_t)r->compute;
  for (int i = 0; i < r->count && i < MAP_MOST_OPERANDS; i++)
    map.in[i] = (int16_t)(r->in[i].memory ? emit_operand(w, v, &r->in[i], at, v->guard)
                                          : emit_constant(w, r->compute, r->in[i].constant));
  const bool changes_nothing = r->function == MAP_COPY && r->in[0].memory &&
                               r->in[0].view.dtype == r->results[0].dtype &&
                               r->compute == dtype_compute(r->results[0].dtype);
  return changes_nothing ? map.in[0] : emit(w, map);
}

static int emit_join(writer *w, visit *v, const coordinates *at) {
  const recipe *r = v->memory->recipe;
  const gt_dtype dtype = r->results[0].dtype;
  int64_t covered = 0;
  for (int i = 0; i < r->count; i++) {
    if (r->in[i].step != 1)
      return fail(w, v->memory);
    covered += r->in[i].view.shape.dims[r->dim];
  }
  int value = FUSED_NONE;
  if (covered < r->results[0].shape.dims[r->dim])
    value = emit_cast(
        w, emit_constant(w, dtype == GT_F32 ? GT_F32 : GT_F64, (map_operand){.real = r->fill}),
        dtype);
  for (const recipe_operand *piece = r->in; piece < r->in + r->count && !w->failed; piece++) {
    coordinates within = *at;
    affine *position = &within.along[r->dim];
    position->offset -= piece->start;
    const int64_t length = piece->view.shape.dims[r->dim];
    const int64_t largest = affine_largest(&w->space, position);
    if (length == 0 || largest < 0 || position->offset >= length)
      continue;
    if (position->offset >= 0 && largest < length)
      return emit_cast(w, emit_operand(w, v, piece, &within, v->guard), dtype);
    const int test = take_slot(w, &w->program->test_count, FUSED_MOST_TESTS);
    if (w->failed)
      break;
    w->program->tests[test] = (fused_test){*position, length, v->guard};
    const int inside = emit_cast(w, emit_operand(w, v, piece, &within, test), dtype);
    fused_instruction choice = instruction(FUSED_CHOOSE, dtype, inside, test);
    choice.in[1] = (int16_t)value;
    value = value == FUSED_NONE ? inside : emit(w, choice);
  }
  return value == FUSED_NONE ? fail(w, v->memory) : value;
}

/* Makes the last dimensions of the space a row of this length, as they must be for every sum. */
static bool set_row(writer *w, int64_t length) {
  const gt_shape *shape = &w->space.shape;
  int dims = 0;
  while (dims < shape->ndim && shape_span(shape, shape->ndim - dims, shape->ndim) < length)
    dims++;
  if (shape_span(shape, shape->ndim - dims, shape->ndim) != length ||
      (w->program->row_dims && w->program->row_dims != dims))
    return false;
  w->program->row_dims = dims;
  return true;
}

/* `at` has the coordinates of the row. Each row of the space must have a sum of its own. */
static int emit_row_sum(writer *w, visit *v, const coordinates *at) {
  const recipe *r = v->memory->recipe;
  const gt_shape *terms = &r->in[0].view.shape;
  int64_t length = 0;
  if (v->guard != FUSED_NONE || sum_form_of(r, &length) != SUM_OF_ROWS || !set_row(w, length))
    return fail(w, v->memory);
  index_space rows = w->space;
  rows.shape.ndim -= w->program->row_dims;
  int64_t first = terms->ndim;
  while (shape_span(terms, first, terms->ndim) < length)
    first--;
  coordinates within = *at;
  if (!affine_is_onto(&rows, &v->element, array_count(r->results)) ||
      affine_largest(&rows, &v->element) != affine_largest(&w->space, &v->element) ||
      !coordinates_from_position(&w->space, space_position(&w->space, rows.shape.ndim), terms,
                                 first, &within))
    return fail(w, v->memory);
  const int term = emit_operand(w, v, &r->in[0], &within, FUSED_NONE);
  const int divisor = add_constant(w, (map_operand){.real = r->divisor == 0 ? 1 : r->divisor});
  fused_instruction sum = instruction(FUSED_ROW_SUM, r->results[0].dtype, term, divisor);
  sum.compute = (int16_t)dtype_compute(dtype_promote(r->in[0].view.dtype, r->results[0].dtype));
  return emit(w, sum);
}

/* `at` has the coordinates of the terms. */
static int emit_column_sum(writer *w, visit *v, const coordinates *at) {
  const recipe *r = v->memory->recipe;
  const int term = emit_operand(w, v, &r->in[0], at, FUSED_NONE);
  fused_instruction sum = instruction(FUSED_COLUMN_SUM, r->results[0].dtype, term,
                                      add_access(w, v->memory, &(affine){0}));
  sum.compute = GT_F32;
  v->is_stored = true;
  return emit(w, sum);
}

/* `at` has the coordinates of the result. */
static int emit_slice_sum(writer *w, visit *v, const coordinates *at) {
  const recipe *r = v->memory->recipe;
  const gt_dtype compute = dtype_compute(dtype_promote(r->in[0].view.dtype, r->results[0].dtype));
  const int d = first_summed_dim(r);
  coordinates term = *at;
  int total = FUSED_NONE;
  for (int64_t i = 0; i < r->in[0].view.shape.dims[d]; i++) {
    term.along[d] = (affine){.offset = i};
    fused_instruction add =
        instruction(FUSED_MAP, compute, emit_operand(w, v, &r->in[0], &term, FUSED_NONE), 0);
    add.function = MAP_ADD;
    add.compute = (int16_t)compute;
    add.in[1] = (int16_t)total;
    total = i == 0 ? add.in[0] : emit(w, add);
  }
  return emit_cast(w, total, r->results[0].dtype);
}

/* Gives the index of the visit. */
static int visit_recipe(writer *w, visit v, const coordinates *at,
                        int (*emit_it)(writer *, visit *, const coordinates *)) {
  v.value = emit_it(w, &v, at);
  const int index = take_slot(w, &w->visit_count, MOST_FUSED_RECIPES);
  if (!w->failed)
    w->visits[index] = v;
  return index;
}

static bool leads_to_sum(const recipe *r) {
  for (int i = 0; r->kind != RECIPE_SUM && i < r->count; i++)
    if (operand_is_pending(&r->in[i]) && leads_to_sum(r->in[i].memory->recipe))
      return true;
  return r->kind == RECIPE_SUM;
}

static bool is_worth_inlining(const writer *w, const recipe *r, const affine *element) {
  const gt_shape *space = &w->space.shape;
  bool repeats = false;
  for (int64_t d = 0; d < space->ndim; d++)
    repeats |= element->step[d] == 0 && space->dims[d] > 1;
  if (!recipe_can_be_inlined(r) || element->step[space->ndim - 1] > LONGEST_STEP ||
      array_count(r->results) / LEAST_SHARE > shape_count(space) * w->slices)
    return false;
  return !repeats || leads_to_sum(r);
}

static int find_or_visit(writer *w, const recipe_operand *o, const coordinates *at, visit v) {
  for (int i = 0; i < w->visit_count; i++) {
    const visit *old = &w->visits[i];
    if (old->memory == v.memory && (old->guard == v.guard || old->guard == FUSED_NONE) &&
        !memcmp(&old->element, &v.element, sizeof v.element))
      return i;
  }
  const recipe *r = v.memory->recipe;
  coordinates inner;
  if (!is_worth_inlining(w, r, &v.element) ||
      !coordinates_through_view(&w->space, o, at, &r->results[0].shape, &inner))
    return fail(w, v.memory);
  return visit_recipe(w, v, &inner,
                      r->kind == RECIPE_MAP    ? emit_map
                      : r->kind == RECIPE_JOIN ? emit_join
                                               : emit_row_sum);
}

static int emit_operand(writer *w, visit *reader, const recipe_operand *o, const coordinates *at,
                        int guard) {
  if (w->failed)
    return 0;
  const affine element = coordinates_to_element(o, at);
  if (!operand_is_pending(o))
    return emit_load(w, o, &element, guard);
  const int found = find_or_visit(w, o, at, (visit){o->memory, element, guard});
  reader->inputs[reader->input_count++] = found;
  return w->failed ? 0 : w->visits[found].value;
}

/* A sum of rows or of columns at the root walks the space of its terms. */
static const gt_shape *space_of_root(const recipe *r) {
  int64_t length = 0;
  return r->kind == RECIPE_SUM && sum_form_of(r, &length) != SUM_OF_SLICES ? &r->in[0].view.shape
                                                                           : &r->results[0].shape;
}

static void emit_root(writer *w, storage *root) {
  const recipe *r = root->recipe;
  const gt_shape *shape = space_of_root(r);
  int64_t length = 0;
  coordinates at = {0};
  visit v = {root, space_position(&w->space, 0), FUSED_NONE, .is_root = true};
  if (!coordinates_from_position(&w->space, v.element, shape, 0, &at)) {
    fail(w, NULL);
    return;
  }
  if (r->kind != RECIPE_SUM) {
    visit_recipe(w, v, &at, r->kind == RECIPE_MAP ? emit_map : emit_join);
  } else if (sum_form_of(r, &length) == SUM_OF_SLICES) {
    visit_recipe(w, v, &at, emit_slice_sum);
  } else if (sum_form_of(r, &length) == SUM_OF_ROWS) {
    v.element = coordinates_to_element(&(recipe_operand){.view = r->results[0]}, &at);
    visit_recipe(w, v, &at, emit_row_sum);
  } else if (sum_form_of(r, &length) == SUM_OF_COLUMNS && set_row(w, length)) {
    visit_recipe(w, v, &at, emit_column_sum);
  } else {
    fail(w, NULL);
  }
}

static int64_t columns_summed(const writer *w) {
  int64_t sums = 0;
  for (int i = 0; i < w->program->instruction_count; i++)
    sums += w->program->instructions[i].kind == FUSED_COLUMN_SUM;
  return sums * fused_row_length(w->program);
}

static bool could_be_sibling(const writer *w, const recipe *r) {
  const fused_args *p = w->program;
  int64_t length = 0;
  for (int i = 0; i < w->visit_count; i++)
    if (w->visits[i].memory == r->out[0])
      return false;
  if (r->device != w->visits->memory->device)
    return false;
  if (r->kind == RECIPE_MAP)
    return r->is_awaited && !r->out[0]->readers &&
           array_count(r->results) == shape_count(&p->space);
  return r->kind == RECIPE_SUM && p->row_dims && sum_form_of(r, &length) == SUM_OF_COLUMNS &&
         length == fused_row_length(p) && array_count(&r->in[0].view) == shape_count(&p->space) &&
         columns_summed(w) + length <= FUSED_MOST_COLUMNS;
}

/* Whether the instructions from `first` on use something large that the earlier ones have. */
static bool shares_work(const writer *w, int first) {
  const fused_instruction *all = w->program->instructions;
  for (const fused_instruction *what = all + first; what < all + w->program->instruction_count;
       what++)
    for (const int16_t *in = what->in; in < what->in + MAP_MOST_OPERANDS; in++)
      if (*in != FUSED_NONE && *in < first &&
          (all[*in].kind != FUSED_LOAD || covers_space(w, all[*in].slot)))
        return true;
  return false;
}

/* Other pending results join the kernel if they read what it reads. That is how the gradients of a
 * gate's halves share a pass, and those of a norm's weight and input. */
static void add_siblings(writer *w) {
  fused_args *p = w->program;
  p->space = w->space.shape;
  const recipe *r = recipe_older(NULL);
  for (int tried = 0; r && tried < MOST_SIBLINGS_TRIED; tried++, r = recipe_older(r)) {
    if (!could_be_sibling(w, r))
      continue;
    const int before[] = {p->instruction_count, p->access_count, p->test_count,
                          p->constant_count,    w->visit_count,  p->row_dims};
    emit_root(w, r->out[0]);
    if (w->failed || !shares_work(w, before[0])) {
      p->instruction_count = before[0];
      p->access_count = before[1];
      p->test_count = before[2];
      p->constant_count = before[3];
      w->visit_count = before[4];
      p->row_dims = before[5];
    }
    w->failed = false;
    w->space.cut_size = 0;
  }
}

static storage *first_pending_operand(const recipe *r) {
  for (int i = 0; i < r->count; i++)
    if (operand_is_pending(&r->in[i]))
      return r->in[i].memory;
  return NULL;
}

static void write_program(writer *w, storage *root, bool with_siblings) {
  fused_args *p = w->program;
  p->row_dims = p->instruction_count = p->access_count = p->test_count = p->constant_count = 0;
  w->visit_count = w->plan->count = 0;
  w->space.cut_size = 0;
  w->failed = false;
  emit_root(w, root);
  const int own_visits = w->visit_count;
  if (!w->failed && with_siblings)
    add_siblings(w);
  choose_stores(w);
  if (w->failed && w->visit_count > own_visits)
    write_program(w, root, false);
}

storage *plan_fusion(fused_plan *plan, storage *root) {
  static writer w;
  const recipe *r = root->recipe;
  if (!first_pending_operand(r)) {
    plan->count = 1;
    plan->results[0] = root;
    plan->stored[0] = true;
    return NULL;
  }
  const gt_shape *shape = space_of_root(r);
  w.slices = r->kind == RECIPE_SUM ? array_count(&r->in[0].view) / max64(shape_count(shape), 1) : 1;
  w.plan = plan;
  w.program = &plan->program;
  w.space.shape = GT_SCALAR;
  for (int64_t d = 0; d < shape->ndim; d++)
    if (shape->dims[d] > 1)
      w.space.shape.dims[w.space.shape.ndim++] = shape->dims[d];
  if (w.space.shape.ndim == 0)
    return first_pending_operand(r);
  do
    write_program(&w, root, true);
  while (w.failed && space_cut(&w.space));
  if (w.failed)
    return w.needed && w.needed != root ? w.needed : first_pending_operand(r);
  finish_plan(&w);
  plan->program.space = w.space.shape;
  program_coalesce(&plan->program);
  return NULL;
}
