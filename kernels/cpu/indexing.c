/* Gather and scatter-add, bound by memory. Where the index repeats along a run, as an embedding's
 * does, the run moves as a whole. In a scatter each thread owns a range of the table's rows and
 * reads every index, so additions are in row-major order on any number of threads. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/walk.h"
#include "kernels/kernels.h"

enum { VALUES, INDEX, TABLE, ARRAYS, ELEMENT_COST = 2 };

typedef struct indexing_plan {
  const indexing_args *args;
  array arrays[ARRAYS]; /* the table has the shape of the values, and stays on its first row */
} indexing_plan;

static indexing_plan plan_indexing(const indexing_args *args) {
  indexing_plan plan = {args, {*args->values, *args->index, *args->table}};
  plan.arrays[TABLE].shape = args->values->shape;
  plan.arrays[TABLE].stride[args->dim] = 0;
  arrays_coalesce(plan.arrays, ARRAYS);
  return plan;
}

/* How many consecutive elements of the run are known to share an index. */
static int64_t sharing_an_index(const walk *w) {
  return last_stride(&w->arrays[INDEX]) == 0 ? w->count : 1;
}

/* Gives whether the run's element `i` names one of the shard's rows [begin, end), and if so the
 * offset of what it names in the table. */
ALWAYS_INLINE bool locate(const indexing_args *args, const walk *w, int64_t i, int64_t begin,
                          int64_t end, int64_t *offset) {
  const array *indices = &w->arrays[INDEX];
  int64_t at = w->offset[INDEX] + i * last_stride(indices);
  int64_t index = indices->dtype == GT_I32 ? ((const int32_t *)indices->data)[at]
                                           : ((const int64_t *)indices->data)[at];
  if (index < 0 || index >= args->limit) {
    fault_report(fault_record(GT_CPU), FAULT_INDEX, index, args->limit);
    return false;
  }
  int64_t row = index - args->first;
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
      span from = locate(plan->args, &w, i, 0, rows, &offset)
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
      if (!locate(plan->args, &w, i, begin, end, &offset))
        continue;
      span to = span_at(table, offset, last_stride(table), count);
      add_to(&to, span_read(span_part(values, i, count), table->dtype, &buffer));
    }
  }
}

void cpu_scatter_add(const scatter_add_args *args) {
  indexing_plan plan = plan_indexing(args);
  /* A shard with no rows still checks the indices. */
  int64_t rows = max64(args->table->shape.dims[args->dim], 1);
  cpu_parallel(scatter_rows, &plan, rows, array_count(args->values) * ELEMENT_COST / rows, 0);
}
