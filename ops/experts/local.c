/* One rank's part of a mixture of experts, in the terms of kernels/experts.h.
 *
 * A rank that holds some of the experts may be sent any share of the pairs, and the host never
 * learns which. So it goes through the rows a buffer at a time, as often as the worst routing would
 * need. Its own rows come first, so the later buffers are nearly always empty, and cost a launch.
 *
 * A pair's weight multiplies its hidden values. The experts' results are then only summed, and the
 * gradient needs none of them. */
#include "engine/summary.h"
#include "kernels/experts.h"
#include "ops/experts/experts.h"
#include "runtime/error.h"

enum { SHARES_IN_BUFFER = 2 }; /* a share is what balanced routing sends to the rank */
enum { MOST_BUFFERS = 5 };

typedef struct workshop {
  const op_run *run;
  array x, weights, gate_up, down;
  int64_t chosen, pairs, hidden, share, capacity;
  routing routes;
  row_groups groups; /* of the current buffer */
  uint64_t errors;
  int buffers;
  storage *memory[MOST_BUFFERS];
} workshop;

static bool is_sound(const workshop *w) {
  return error_count() == w->errors;
}

static array take_buffer(workshop *w, gt_dtype dtype, gt_shape shape) {
  array made = array_dense(NULL, dtype, w->run->device, &shape);
  storage *memory = is_sound(w) ? storage_create(made.device, array_bytes(&made)) : NULL;
  w->memory[w->buffers++] = memory;
  made.data = memory ? memory->data : NULL;
  return made;
}

static array take_rows(workshop *w, int64_t columns) {
  return take_buffer(w, w->x.dtype, GT_SHAPE(w->capacity, columns));
}

static array reshaped(const array *a, gt_shape shape) {
  return array_dense(a->data, a->dtype, a->device, &shape);
}

static void route(workshop *w) {
  const op_run *run = w->run;
  const array choices = array_rows(run->in[CHOICES]);
  const int64_t held = w->down.shape.dims[0];
  const int64_t room = w->pairs + 1;
  int32_t *numbers = take_buffer(w, GT_I32, GT_SHAPE(3 * room + held)).data;
  if (!is_sound(w))
    return;
  w->routes = (routing){numbers + 3 * room, numbers, numbers + room, numbers + 2 * room};
  w->groups =
      (row_groups){w->routes.ends, .all_groups = held, .groups = held, .all_rows = w->pairs};
  kernel_route(run->device,
               &(route_args){w->routes, &choices, run->in_shape[DOWN].dims[0],
                             run->in_box[DOWN].offset[0], held, summary_assume_balance()});
}

static void open_workshop(workshop *w, const op_run *run) {
  const array *down = run->in[DOWN];
  const int64_t *dims = down->shape.dims;
  *w = (workshop){.run = run,
                  .x = array_rows(run->in[TOKENS]),
                  .weights = array_flat(run->in[WEIGHTS]),
                  .gate_up = reshaped(run->in[GATE_UP], GT_SHAPE(dims[0], 2 * dims[2], dims[1])),
                  .down = *down,
                  .chosen = array_rows(run->in[CHOICES]).shape.dims[1],
                  .pairs = array_count(run->in[CHOICES]),
                  .hidden = dims[2],
                  .errors = error_count()};
  w->share = ceil_div(w->pairs * dims[0], max64(run->in_shape[DOWN].dims[0], 1));
  w->capacity = min64(w->pairs, SHARES_IN_BUFFER * w->share);
  route(w);
}

static void close_workshop(workshop *w) {
  for (int i = 0; i < w->buffers; i++)
    storage_release(w->memory[i]);
}

/* Moves to the buffer of that number, if there is one. There is always a first, to write zeros. */
static bool move_to(workshop *w, int64_t buffer) {
  const int64_t first = buffer * w->capacity;
  w->groups.first_row = first;
  w->groups.rows = w->capacity;
  w->groups.expected_rows = max64(w->share - first, 0);
  return is_sound(w) && (buffer == 0 || (first > 0 && first < w->pairs));
}

/* The rows of a matrix of tokens. */
static picked_rows picked(const workshop *w, const array *tokens) {
  return (picked_rows){tokens, w->routes.token_of + w->groups.first_row};
}

static void multiply(const workshop *w, const array *out, picked_rows in, const array *weights,
                     bool transposed) {
  const array matrices = transposed ? array_transpose(weights, 1, 2) : *weights;
  if (is_sound(w))
    kernel_grouped_product(w->run->device, &(grouped_product_args){out, in, &matrices, w->groups});
}

static void gate(const workshop *w, gate_args args) {
  args.weights = &w->weights;
  args.pair_of = w->routes.pair_of + w->groups.first_row;
  args.groups = w->groups;
  args.activation = (map_function)((const mixture *)w->run->attributes)->activation;
  if (is_sound(w))
    kernel_gate(w->run->device, &args);
}

static void combine(const workshop *w, const array *out, const array *rows) {
  const array tokens = array_rows(out);
  if (is_sound(w))
    kernel_combine(w->run->device,
                   &(combine_args){&tokens, rows, w->routes.row_of, w->chosen, w->groups});
}

static array rows_before_gate(workshop *w, const array *kept) {
  return kept ? reshaped(kept, GT_SHAPE(w->capacity, 2 * w->hidden)) : take_rows(w, 2 * w->hidden);
}

void mixture_run(const op_run *run) {
  workshop w;
  open_workshop(&w, run);
  const array before = rows_before_gate(&w, run->out[1]);
  const array gated = take_rows(&w, w.hidden);
  const array results = take_rows(&w, w.x.shape.dims[1]);
  for (int64_t buffer = 0; move_to(&w, buffer); buffer++) {
    multiply(&w, &before, picked(&w, &w.x), &w.gate_up, true);
    gate(&w, (gate_args){&gated, &before});
    multiply(&w, &results, (picked_rows){&gated}, &w.down, true);
    combine(&w, run->out[0], &results);
  }
  close_workshop(&w);
}

static void add_weight_gradient(const workshop *w, int output, const array *like, picked_rows left,
                                picked_rows right) {
  const op_run *run = w->run;
  if (!run->out[output] || !is_sound(w))
    return;
  const array out = reshaped(run->out[output], like->shape);
  const bool adds = w->groups.first_row > 0 || (output == 0 && run->accumulate);
  kernel_grouped_gradient(run->device,
                          &(grouped_gradient_args){&out, left, right, w->groups, adds});
}

void mixture_gradient_run(const op_run *run) {
  workshop w;
  open_workshop(&w, run);
  const array *kept = run->in[KEPT_BEFORE];
  const array *dx = run->out[TOKENS_GRADIENT];
  const array dy = array_rows(run->in[RESULT_GRADIENT]);
  const array before = rows_before_gate(&w, kept);
  const array before_gradient = take_rows(&w, 2 * w.hidden);
  /* The hidden values are done with before the tokens' gradients take their place. */
  const array either = take_rows(&w, max64(w.hidden, dx ? w.x.shape.dims[1] : 0));
  const array gated = reshaped(&either, GT_SHAPE(w.capacity, w.hidden));
  const array rows_gradient = reshaped(&either, GT_SHAPE(w.capacity, w.x.shape.dims[1]));
  const array weights_gradient = run->out[WEIGHTS_GRADIENT]
                                     ? array_flat(run->out[WEIGHTS_GRADIENT])
                                     : take_buffer(&w, w.weights.dtype, w.weights.shape);
  if (is_sound(&w) && w.pairs > 0)
    array_fill(&weights_gradient, 0);
  for (int64_t buffer = 0; move_to(&w, buffer); buffer++) {
    if (!kept)
      multiply(&w, &before, picked(&w, &w.x), &w.gate_up, true);
    multiply(&w, &gated, picked(&w, &dy), &w.down, false);
    gate(&w, (gate_args){&gated, &before, .before_gradient = &before_gradient,
                         .weights_gradient = &weights_gradient});
    add_weight_gradient(&w, DOWN_GRADIENT, &w.down, picked(&w, &dy), (picked_rows){&gated});
    add_weight_gradient(&w, GATE_UP_GRADIENT, &w.gate_up, (picked_rows){&before_gradient},
                        picked(&w, &w.x));
    if (dx) {
      multiply(&w, &rows_gradient, (picked_rows){&before_gradient}, &w.gate_up, false);
      combine(&w, dx, &rows_gradient);
    }
  }
  close_workshop(&w);
}
