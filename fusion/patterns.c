#include "fusion/patterns.h"

#include "kernels/matmul.h"

static void begin(pattern *p, const recipe *r) {
  plain_call_begin(&p->call, r);
  memcpy(p->into, r->out, sizeof r->out);
  p->into[RECIPE_MOST_RESULTS] = NULL;
  p->recipes[0] = r;
  p->count = 1;
}

/* The recipe of an operand that is all of its first result, if it is of this kind and inexact. A
 * product in FP8 has no epilogue. */
static const recipe *made_by(const recipe_operand *o, recipe_kind kind) {
  const recipe *r = operand_is_pending(o) && operand_is_whole(o) ? o->memory->recipe : NULL;
  return r && r->kind == kind && r->out[0] == o->memory && !r->exact && !r->in_fp8 ? r : NULL;
}

static bool is_map(const recipe *r, map_function function) {
  return r && r->kind == RECIPE_MAP && r->function == function;
}

static bool is_plain_float(gt_dtype dtype) {
  return dtype == GT_F32 || dtype_is_half(dtype);
}

/* An operand as a further argument of the kernel, with the shape of `like`. */
static array argument(pattern *p, const recipe_operand *o, const array *like) {
  p->needed = operand_is_pending(o) ? o->memory : p->needed;
  const array view = operand_at(o, p->needed ? NULL : o->memory->data);
  return array_dense(view.data, view.dtype, view.device, &like->shape);
}

/* activation(a b + bias), which also stores the product if anything else refers to it. */
static bool match_activation(pattern *p, storage *root) {
  const recipe *map = root->recipe;
  const recipe *product = made_by(&map->in[0], RECIPE_PRODUCT);
  if (!product || !map_slope(map->function) || map->results[0].dtype != product->results[0].dtype)
    return false;
  begin(p, product);
  p->recipes[p->count++] = map;
  p->call.activation = map->function;
  p->into[0] = root;
  if (operand_is_shared(&map->in[0])) {
    p->call.pre_activation = product->results[0];
    p->into[RECIPE_MOST_RESULTS] = product->out[0];
  }
  return true;
}

/* a b times the slope of an activation. */
static bool match_slope(pattern *p, storage *root) {
  static const map_function ACTIVATIONS[] = {MAP_RELU, MAP_GELU, MAP_GELU_TANH, MAP_SILU};
  const recipe *map = root->recipe;
  const recipe *product = made_by(&map->in[0], RECIPE_PRODUCT);
  for (size_t i = 0; product && i < sizeof ACTIVATIONS / sizeof *ACTIVATIONS; i++) {
    if (map->function != map_slope(ACTIVATIONS[i]))
      continue;
    const recipe_operand *saved = &map->in[1];
    if (operand_is_shared(&map->in[0]) || product->in[PRODUCT_BIAS].memory || !saved->memory ||
        !array_is_dense(&saved->view) || saved->view.dtype != product->results[0].dtype)
      return false;
    begin(p, product);
    p->recipes[p->count++] = map;
    p->call.activation = ACTIVATIONS[i];
    p->call.backward = true;
    p->call.pre_activation = argument(p, saved, &product->results[0]);
    p->into[0] = root;
    return true;
  }
  return false;
}

/* Which operand of an add could be a norm's x or dx, the other being dense too; or -1. */
static int stream_operand(const recipe *add, int first_tried) {
  for (int tried = 0; is_map(add, MAP_ADD) && tried < 2; tried++) {
    const int i = (first_tried + tried) % 2;
    const recipe_operand *other = &add->in[1 - i];
    if (add->in[i].memory && other->memory && add->in[i].view.dtype == add->results[0].dtype &&
        is_plain_float(add->results[0].dtype) && is_plain_float(other->view.dtype) &&
        array_is_dense(&add->in[i].view) && array_is_dense(&other->view))
      return i;
  }
  return -1;
}

/* A norm, with the residual add before it if that is still pending. */
static void begin_norm(pattern *p, const recipe *norm) {
  const recipe_operand *x = &norm->in[NORM_X];
  const recipe *add = norm->in[NORM_ADDEND].memory ? NULL : made_by(x, RECIPE_MAP);
  const int stream = stream_operand(add, 0);
  begin(p, norm);
  if (!add || stream < 0) {
    p->needed = operand_is_pending(x) ? x->memory : NULL;
    return;
  }
  p->call.in[NORM_X] = argument(p, &add->in[stream], &x->view);
  p->call.in[NORM_ADDEND] = argument(p, &add->in[1 - stream], &x->view);
  p->call.out[NORM_SUM] = x->view;
  p->into[NORM_SUM] = x->memory;
  p->recipes[0] = add;
  p->recipes[p->count++] = norm;
}

/* A norm's gradient, added to the gradient that came along the residual stream. */
static bool begin_norm_backward(pattern *p, const recipe *add) {
  if (!is_map(add, MAP_ADD))
    return false;
  const int dx = stream_operand(add, made_by(&add->in[1], RECIPE_NORM_BACKWARD) != NULL);
  const recipe *backward = dx < 0 ? NULL : made_by(&add->in[dx], RECIPE_NORM_BACKWARD);
  if (!backward || operand_is_shared(&add->in[dx]) || backward->in[NORM_DSUM].memory ||
      backward->results[NORM_DADDEND].dtype || add->in[1 - dx].view.dtype != add->results[0].dtype)
    return false;
  begin(p, backward);
  p->recipes[p->count++] = add;
  p->call.in[NORM_DSUM] = argument(p, &add->in[1 - dx], &backward->results[NORM_DX]);
  p->into[NORM_DX] = add->out[0];
  return true;
}

/* The kernels of a norm can also write their result in 16 bits. */
static bool match_cast(pattern *p, storage *root) {
  const recipe *cast = root->recipe;
  const recipe_operand *source = &cast->in[0];
  if (!is_map(cast, MAP_COPY) || !source->memory || source->view.dtype != GT_F32 ||
      !dtype_is_half(cast->results[0].dtype))
    return false;
  const recipe *norm = made_by(source, RECIPE_NORM);
  const recipe *backward = made_by(source, RECIPE_NORM_BACKWARD);
  if (norm)
    begin_norm(p, norm);
  else if (backward && !backward->results[NORM_DADDEND].dtype)
    begin(p, backward);
  else if (!begin_norm_backward(p, made_by(source, RECIPE_MAP)))
    return false;
  const int output = norm ? NORM_OUT : NORM_DADDEND;
  p->call.out[output] = p->call.out[0];
  p->call.out[output].dtype = cast->results[0].dtype;
  p->into[output] = root;
  p->recipes[p->count++] = cast;
  return true;
}

bool pattern_match(pattern *found, storage *root) {
  const recipe *r = root->recipe;
  found->needed = r->kind == RECIPE_QUANTIZE && operand_is_pending(r->in) ? r->in->memory : NULL;
  if (r->kind == RECIPE_NORM)
    begin_norm(found, r);
  else if (!recipe_can_be_inlined(r))
    begin(found, r);
  else
    return r->kind == RECIPE_MAP && !r->exact &&
           (match_activation(found, root) || match_slope(found, root) || match_cast(found, root) ||
            begin_norm_backward(found, r));
  return true;
}
