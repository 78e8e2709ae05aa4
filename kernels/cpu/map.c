/* Elementwise kernels: each run of up to CHUNK elements is read, mapped and written in turn. They
 * are bound by memory, except for the transcendental functions. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/vector.h"
#include "kernels/cpu/common/walk.h"
#include "kernels/kernels.h"
#include "kernels/map_math.h"

typedef struct map_plan {
  const map_args *args;
  array arrays[1 + MAP_MOST_OPERANDS]; /* the output, then the operands that are not constants */
  int count;
} map_plan;

static void map_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const map_plan *plan = context;
  const map_args *args = plan->args;
  vector_map map = vector_map_for(args->compute);
  int arity = map_arity(args->function);
  chunk result;
  chunk buffers[MAP_MOST_OPERANDS];
  const void *in[MAP_MOST_OPERANDS] = {&buffers[0], &buffers[1], &buffers[2]};
  for (int i = 0; i < arity; i++)
    if (!args->in[i].array)
      span_fill((span){&buffers[i], args->compute, 1, min64(CHUNK, end - begin)}, &args->in[i]);
  for (walk w = walk_over(plan->arrays, plan->count, begin, end); walk_next(&w, CHUNK);) {
    for (int i = 0, next = 1; i < arity; i++)
      if (args->in[i].array)
        in[i] = span_read(walk_span(&w, next++), args->compute, &buffers[i]);
    span out = walk_span(&w, 0);
    void *values = span_target(out, args->compute, &result);
    map(args->function, values, in[0], in[1], in[2], w.count);
    span_write(out, args->compute, values);
  }
}

static void copy_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const map_plan *plan = context;
  for (walk w = walk_over(plan->arrays, 2, begin, end); walk_next(&w, end);) {
    span to = walk_span(&w, 0);
    span from = walk_span(&w, 1);
    span_copy(&to, &from);
  }
}

void cpu_map(const map_args *args) {
  map_plan plan = {.args = args, .arrays = {*args->out}, .count = 1};
  for (int i = 0; i < map_arity(args->function); i++)
    if (args->in[i].array)
      plan.arrays[plan.count++] = *args->in[i].array;
  arrange_for_walk(plan.arrays, plan.count);
  /* Passing through the dtype that the source is computed in changes nothing. */
  bool direct = args->function == MAP_COPY && plan.count == 2 &&
                args->compute == dtype_compute(plan.arrays[1].dtype);
  cpu_parallel(direct ? copy_range : map_range, &plan, array_count(args->out), direct ? 1 : 2, 0);
}

static void arange_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const arange_args *args = context;
  uint64_t start = (uint64_t)truncate_to_i64(args->start);
  uint64_t step = (uint64_t)truncate_to_i64(args->step);
  double reals[CHUNK];
  uint64_t integers[CHUNK];
  for (walk w = walk_over(args->out, 1, begin, end); walk_next(&w, CHUNK);) {
    for (int64_t i = 0; i < w.count; i++) {
      int64_t index = args->first + w.first + i;
      /* A statement of its own, since C fuses only within an expression. */
      double distance = (double)index * args->step;
      reals[i] = args->start + distance;
      integers[i] = start + (uint64_t)index * step;
    }
    if (dtype_is_float(args->out->dtype))
      span_write(walk_span(&w, 0), GT_F64, reals);
    else
      span_write(walk_span(&w, 0), GT_I64, integers);
  }
}

void cpu_arange(const arange_args *args) {
  cpu_parallel(arange_range, args, array_count(args->out), 4, 0);
}
