#include "fusion/pieces.h"

#include "fusion/fusion.h"

static struct {
  storage *memory; /* NULL if nothing is arriving */
  const storage *source;
  row_pieces pieces;
  int arrived;
} arrival;

void arrival_begin(const char *name, storage *memory, const array *elements, const storage *source,
                   const row_pieces *pieces) {
  recipe r;
  recipe_begin(&r, name, memory->device, true);
  r.kind = RECIPE_ARRIVAL;
  r.out[0] = arrival.memory = memory;
  r.results[0] = *elements;
  recipe_wait(&r);
  arrival.source = source;
  arrival.pieces = *pieces;
  arrival.arrived = 0;
}

void arrival_finish(void) {
  storage *memory = storage_retain(arrival.memory);
  if (!memory)
    return;
  while (arrival.arrived < arrival.pieces.count)
    arrival.pieces.visit(arrival.arrived++);
  arrival.memory = NULL;
  recipe_finish(memory);
  storage_release(memory);
}

void arrival_before_write(const storage *memory) {
  if (memory == arrival.source)
    arrival_finish();
}

bool arrival_compute(void) {
  const recipe *product = recipe_last_product;
  const bool done = !product || product->is_optional ||
                    product->in[PRODUCT_A].memory != arrival.memory ||
                    storage_compute(product->out[0]);
  arrival_finish();
  return done;
}

/* Fewer rows may take another algorithm, which would change the bits of an exact result. */
static bool can_run_in_pieces(const recipe *r, const row_pieces *pieces) {
  return r && r->kind == RECIPE_PRODUCT && !r->exact &&
         r->results[0].shape.dims[0] % pieces->starts[pieces->count] == 0;
}

static bool run_piece(const char *name, const plain_call *whole, const row_pieces *pieces,
                      int turn) {
  const int i = (pieces->first + turn) % pieces->count;
  plain_call call = *whole;
  const int64_t each = call.out->shape.dims[0] / pieces->starts[pieces->count];
  const int64_t first = each * pieces->starts[i];
  const int64_t rows = each * pieces->starts[i + 1] - first;
  const int with_rows = call.recipe->kind == RECIPE_PRODUCT ? PRODUCT_A + 1 : call.recipe->count;
  for (int k = 0; k < with_rows; k++)
    if (call.in[k].dtype)
      call.in[k] = array_slice(&call.in[k], 0, first, rows, 1);
  call.out[0] = array_slice(&call.out[0], 0, first, rows, 1);
  if (call.pre_activation.dtype)
    call.pre_activation = array_slice(&call.pre_activation, 0, first, rows, 1);
  return rows == 0 || run_profiled(name, call.recipe->device, false, plain_call_run, &call);
}

bool run_as_it_arrives(const char *name, const plain_call *call) {
  const recipe *r = call->recipe;
  const recipe_operand *left = &r->in[PRODUCT_A];
  const bool waits = r->kind == RECIPE_PRODUCT && storage_is_arriving(left->memory);
  if (!waits || !operand_is_whole(left) || !can_run_in_pieces(r, &arrival.pieces)) {
    if (waits)
      arrival_finish();
    return run_profiled(name, r->device, r->exact, plain_call_run, call);
  }
  bool done = true;
  while (done && arrival.arrived < arrival.pieces.count) {
    const int turn = arrival.arrived++;
    arrival.pieces.visit(turn);
    done = run_piece(name, call, &arrival.pieces, turn);
  }
  arrival_finish();
  return done;
}

/* Of an add, such as the sum of the gradients that several layers give one input: the operand that
 * is a product for this add alone. The product can then be made in the add's result. Otherwise -1.
 */
static int product_operand(const recipe *r, const row_pieces *pieces) {
  if (!r || r->kind != RECIPE_MAP || r->function != MAP_ADD || !r->in[0].memory ||
      !r->in[1].memory || !array_is_dense(&r->in[0].view) || !array_is_dense(&r->in[1].view))
    return -1;
  for (int i = 0; i < r->count; i++) {
    const recipe_operand *o = &r->in[i];
    if (operand_is_whole(o) && !operand_is_shared(o) && o->view.dtype == r->results[0].dtype &&
        can_run_in_pieces(o->memory->recipe, pieces))
      return i;
  }
  return -1;
}

bool storage_compute_in_pieces(storage *memory, const row_pieces *pieces) {
  const recipe *r = memory->recipe;
  const int term = product_operand(r, pieces);
  const recipe *product = term < 0 ? r : r->in[term].memory->recipe;
  if (!can_run_in_pieces(product, pieces)) {
    const bool done = storage_compute(memory);
    for (int i = 0; done && i < pieces->count; i++)
      pieces->visit(i);
    return done;
  }
  arrival_finish();
  storage *addend = term < 0 ? NULL : r->in[1 - term].memory;
  if ((addend && !storage_compute(addend)) || !storage_allocate(memory, r->name))
    return false;
  plain_call multiply;
  plain_call add;
  plain_call_begin(&multiply, product);
  multiply.out->data = memory->data;
  if (term >= 0) {
    plain_call_begin(&add, r);
    add.out->data = add.in[term].data = memory->data;
    for (array **a = (array *[]){add.out, add.in, add.in + 1, NULL}; *a; a++)
      **a = array_dense((*a)->data, (*a)->dtype, (*a)->device, &multiply.out->shape);
  }
  bool done = true;
  for (int i = 0; i < pieces->count; i++) {
    done &= run_piece(product->name, &multiply, pieces, i) &&
            (term < 0 || run_piece(r->name, &add, pieces, i));
    pieces->visit(i);
  }
  recipe_finish(memory);
  return done;
}
