/* Gathers and scatters, bound by memory. Where the index repeats along a run, as an embedding's
 * does, the run moves as a whole. In a scatter each thread owns a range of the table's rows and
 * reads every index, so its writes are in row-major order on any number of threads. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/walk.h"
#include "kernels/kernels.h"

enum { VALUES, INDEX, TABLE, ARRAYS, ELEMENT_COST = 2 };

typedef struct indexing_plan {
  const indexing_args *args;
  index_range range;
  fault *faults;
  bool assigns;
  array arrays[ARRAYS]; /* the table has the shape of the values, and stays on its first row */
} indexing_plan;

static indexing_plan plan_indexing(const indexing_args *args) {
  indexing_plan plan = {args,
                        index_range_of(args),
                        fault_record(GT_CPU),
                        false,
                        {*args->values, *args->index, *args->table}};
  plan.arrays[TABLE].shape = args->values->shape;
  plan.arrays[TABLE].stride[args->dim] = 0;
  arrays_coalesce(plan.arrays, ARRAYS);
  return plan;
}

/* How many consecutive elements of the run are known to share an index. */
static int64_t sharing_an_index(const walk *w) {
  return last_stride(&w->arrays[INDEX]) == 0 ? w->count : 1;
}

ALWAYS_INLINE int64_t index_at(const walk *w, int which, int64_t i) {
  const array *indices = &w->arrays[which];
  int64_t at = w->offset[which] + i * last_stride(indices);
  return indices->dtype == GT_I32 ? ((const int32_t *)indices->data)[at]
                                  : ((const int64_t *)indices->data)[at];
}

/* Gives whether the run's element `i` names one of the shard's rows [begin, end), and if so the
 * offset of what it names in the table. */
ALWAYS_INLINE bool locate(const indexing_plan *plan, const walk *w, int64_t i, int64_t begin,
                          int64_t end, int64_t *offset) {
  const indexing_args *args = plan->args;
  int64_t row = index_row(&plan->range, index_at(w, INDEX, i), plan->faults);
  if (row < begin || row >= end)
    return false;
  *offset =
      w->offset[TABLE] + i * last_stride(&w->arrays[TABLE]) + row * args->table->stride[args->dim];
  return true;
}

static void gather_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const indexing_plan *plan = context;
  const array *table = &plan->arrays[TABLE];
  int64_t rows = plan->args->table->shape.dims[plan->args->dim];
  int64_t zero = 0;
  for (walk w = walk_over(plan->arrays, ARRAYS, begin, end); walk_next(&w, end);) {
    span values = walk_span(&w, VALUES);
    for (int64_t i = 0, count = sharing_an_index(&w); i < w.count; i += count) {
      int64_t offset = 0;
      span to = span_part(values, i, count);
      span from = locate(plan, &w, i, 0, rows, &offset)
                      ? span_at(table, offset, last_stride(table), count)
                      : (span){&zero, table->dtype, 0, count};
      span_copy(&to, &from);
    }
  }
}

void cpu_gather(const gather_args *args) {
  indexing_plan plan = plan_indexing(args);
  cpu_parallel(gather_range, &plan, array_count(args->values), ELEMENT_COST, 0);
}

/* `values` are dense, of the span's dtype. Integers wrap. */
MULTIVERSIONED static void add_to(const span *to, const void *values) {
#define ADD_AS(type)                                                                               \
  for (int64_t i = 0, count = to->count, stride = to->stride; i < count; i++)                      \
  ((type *)data)[i * stride] += ((const type *)values)[i]
  void *data = to->data;
  if (to->dtype == GT_F32)
    ADD_AS(float);
  else if (to->dtype == GT_F64)
    ADD_AS(double);
  else if (to->dtype == GT_I32)
    ADD_AS(uint32_t);
  else
    ADD_AS(uint64_t);
}

static void combine_into(combiner how, const span *to, const void *values) {
#define COMBINE_AS(type, combine)                                                                  \
  for (int64_t i = 0; i < to->count; i++)                                                          \
  ((type *)to->data)[i * to->stride] =                                                             \
      (type)combine(how, ((type *)to->data)[i * to->stride], ((const type *)values)[i])
  if (how == COMBINE_SUM)
    add_to(to, values);
  else if (to->dtype == GT_F32)
    COMBINE_AS(float, combine_reals);
  else if (to->dtype == GT_F64)
    COMBINE_AS(double, combine_reals);
  else
    COMBINE_AS(int64_t, combine_integers);
}

static void scatter_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const indexing_plan *plan = context;
  const array *table = &plan->arrays[TABLE];
  end = min64(end, plan->args->table->shape.dims[plan->args->dim]);
  chunk buffer;
  for (walk w = walk_over(plan->arrays, ARRAYS, 0, array_count(table)); walk_next(&w, CHUNK);) {
    span values = walk_span(&w, VALUES);
    for (int64_t i = 0, count = sharing_an_index(&w); i < w.count; i += count) {
      int64_t offset = 0;
      if (!locate(plan, &w, i, begin, end, &offset))
        continue;
      span to = span_at(table, offset, last_stride(table), count);
      span from = span_part(values, i, count);
      if (plan->assigns)
        span_copy(&to, &from);
      else
        combine_into(plan->args->combine, &to, span_read(from, table->dtype, &buffer));
    }
  }
}

static void scatter(const indexing_args *args, bool assigns) {
  indexing_plan plan = plan_indexing(args);
  plan.assigns = assigns;
  /* A shard with no rows still checks the indices. */
  int64_t rows = max64(args->table->shape.dims[args->dim], 1);
  cpu_parallel(scatter_rows, &plan, rows, array_count(args->values) * ELEMENT_COST / rows, 0);
}

void cpu_scatter_add(const scatter_add_args *args) {
  scatter(args, false);
}

void cpu_scatter(const scatter_args *args) {
  if (args->base)
    array_copy(args->whole, args->base);
  scatter(&args->where, true);
}

static void locate_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const locate_args *args = context;
  array arrays[] = {*args->index[0], *args->index[1], *args->out};
  arrays_coalesce(arrays, 3);
  fault *faults = fault_record(GT_CPU);
  int64_t sums[CHUNK];
  for (walk w = walk_over(arrays, 3, begin, end); walk_next(&w, CHUNK);) {
    for (int64_t i = 0; i < w.count; i++) {
      int64_t first = index_row(&args->range[0], index_at(&w, 0, i), faults);
      int64_t second = index_row(&args->range[1], index_at(&w, 1, i), faults);
      bool here = first != NOT_HERE && second != NOT_HERE;
      sums[i] = here ? first * args->step[0] + second * args->step[1] : args->nowhere;
    }
    span_write(walk_span(&w, 2), GT_I64, sums);
  }
}

void cpu_locate(const locate_args *args) {
  cpu_parallel(locate_range, args, array_count(args->out), 2 * ELEMENT_COST, 0);
}
