#include "fusion/expansion.h"

#include "fusion/program.h"

enum { MOST_TEMPORARIES = 12 };

typedef struct expansion {
  const recipe *norm;
  gt_shape shape; /* [rows, columns] */
  storage *temporaries[MOST_TEMPORARIES];
  int count;
} expansion;

/* Of the whole shape. */
typedef struct term {
  array view;
  storage *memory;
} term;

enum { TEMPORARY = -1 };

static term given(const expansion *e, int input) {
  const recipe_operand *o = &e->norm->in[input];
  const array view = operand_at(o, o->memory->data);
  return (term){input == NORM_SAVED ? view : array_expand(&view, &e->shape), o->memory};
}

static term statistic(const expansion *e, int64_t which) {
  const term both = given(e, NORM_SAVED);
  const array column = array_slice(&both.view, 1, which, 1, 1);
  return (term){array_expand(&column, &e->shape), both.memory};
}

/* `result` is one of the norm's, or TEMPORARY. */
static term finish(expansion *e, recipe *r, int result, const gt_shape *shape) {
  const gt_dtype dtype = result == TEMPORARY ? GT_F32 : e->norm->results[result].dtype;
  if (result == TEMPORARY)
    e->temporaries[e->count++] =
        storage_promise(r->device, (size_t)shape_count(shape) * sizeof(float));
  r->out[0] = result == TEMPORARY ? e->temporaries[e->count - 1] : e->norm->out[result];
  r->results[0] = array_dense(r->out[0]->data, dtype, r->device, shape);
  recipe_wait(r);
  return (term){array_expand(r->results, &e->shape), r->out[0]};
}

static term map_into(expansion *e, int result, map_function function, term a, term b) {
  recipe r;
  recipe_begin(&r, e->norm->name, e->norm->device, false);
  r.kind = RECIPE_MAP;
  r.function = function;
  r.compute = GT_F32;
  recipe_add(&r, &a.view, a.memory);
  recipe_add(&r, &b.view, b.memory);
  return finish(e, &r, result, &e->shape);
}

static term map(expansion *e, map_function function, term a, term b) {
  return map_into(e, TEMPORARY, function, a, b);
}

/* A temporary is the mean of each row, and a result the sum of each column. */
static term reduce(expansion *e, int result, term a) {
  const int64_t *dims = e->shape.dims;
  recipe r;
  recipe_begin(&r, e->norm->name, e->norm->device, false);
  r.kind = RECIPE_SUM;
  r.sum_of = REDUCE_SUM;
  r.divisor = result == TEMPORARY ? (double)dims[1] : 0;
  recipe_add(&r, &a.view, a.memory);
  return finish(e, &r, result, result == TEMPORARY ? &GT_SHAPE(dims[0], 1) : &GT_SHAPE(1, dims[1]));
}

static bool is_worth_expanding(const recipe *norm) {
  const recipe *dy = norm->in[NORM_DY].memory->recipe;
  const int64_t *dims = norm->results[NORM_DX].shape.dims;
  const int sums = (norm->out[NORM_DWEIGHT] != NULL) + (norm->out[NORM_DBIAS] != NULL);
  return dy && dy->kind == RECIPE_MAP && dy->function == MAP_ADD && !norm->exact &&
         norm->in[NORM_SAVED].view.dtype == GT_F32 && !norm->in[NORM_DSUM].memory &&
         !norm->out[NORM_DADDEND] && dims[0] >= FEWEST_ROWS && dims[1] > 1 &&
         dims[1] * max64(sums, 1) <= FUSED_MOST_COLUMNS;
}

bool expand_norm_backward(const recipe *description) {
  if (!is_worth_expanding(description))
    return false;
  expansion state = {description, description->results[NORM_DX].shape};
  expansion *e = &state;
  const term dy = given(e, NORM_DY);
  const term x = given(e, NORM_SAVED_X);
  const term rstd = statistic(e, 1);
  const term unit =
      map(e, MAP_MUL, description->rms ? x : map(e, MAP_SUB, x, statistic(e, 0)), rstd);
  const term scaled = description->in[NORM_SAVED_WEIGHT].memory
                          ? map(e, MAP_MUL, dy, given(e, NORM_SAVED_WEIGHT))
                          : dy;
  const term along = map(e, MAP_MUL, unit, reduce(e, TEMPORARY, map(e, MAP_MUL, scaled, unit)));
  term across = map(e, MAP_SUB, scaled, along);
  if (!description->rms)
    across = map(e, MAP_SUB, across, reduce(e, TEMPORARY, scaled));
  map_into(e, NORM_DX, MAP_MUL, across, rstd);
  if (description->out[NORM_DWEIGHT])
    reduce(e, NORM_DWEIGHT, map(e, MAP_MUL, dy, unit));
  if (description->out[NORM_DBIAS])
    reduce(e, NORM_DBIAS, dy);
  while (e->count > 0)
    storage_release(e->temporaries[--e->count]);
  return true;
}
