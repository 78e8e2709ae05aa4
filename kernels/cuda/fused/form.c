#include "kernels/cuda/fused/form.h"

#include <stdlib.h>

enum { VECTOR_BYTES = 16, WARP = 32, LEAST_THREADS = 256, ELEMENTS_OF_ROW = 16 };
_Static_assert((int)FUSED_MOST_DIMS == (int)GT_MAX_DIMS, "a space is a shape");

static bool moves_memory(const fused_instruction *what) {
  return what->kind == FUSED_LOAD || what->kind == FUSED_STORE;
}

static bool fits(const gt_shape *space, const affine *f) {
  int64_t reach = llabs(f->offset);
  for (int64_t d = 0; d < space->ndim; d++)
    reach += f->step[d] * space->dims[d];
  return reach <= INT32_MAX;
}

static int zero_steps(const gt_shape *space, const affine *f, int64_t first) {
  int count = 0;
  for (int64_t d = first; d < space->ndim; d++)
    count += f->step[d] == 0;
  return count;
}

/* Whether it steps by one along the last dimension, and by whole vectors along the others. */
static bool steps_by_vectors(const gt_shape *space, const affine *f, int width) {
  for (int64_t d = 0; d < space->ndim - 1; d++)
    if (f->step[d] % width)
      return false;
  return f->step[space->ndim - 1] == 1;
}

/* A test must give one answer for a whole vector. */
static bool allows_width(const fused_args *args, int width) {
  const gt_shape *space = &args->space;
  for (const fused_test *t = args->tests; t < args->tests + args->test_count; t++)
    if (t->position.step[space->ndim - 1] != 0 &&
        !(steps_by_vectors(space, &t->position, width) && t->position.offset % width == 0 &&
          t->length % width == 0))
      return false;
  return space->dims[space->ndim - 1] % width == 0;
}

/* A vector is 16 bytes of the widest array that comes from memory, and not from a cache. */
static int choose_width(const fused_args *args) {
  size_t widest = sizeof(uint16_t);
  for (int i = 0; i < args->instruction_count; i++) {
    const fused_instruction *what = &args->instructions[i];
    const size_t size = gt_dtype_size((gt_dtype)what->dtype);
    if (moves_memory(what) && size > widest &&
        zero_steps(&args->space, &args->accesses[what->slot].element, 0) == 0)
      widest = size;
  }
  int width = (int)(VECTOR_BYTES / widest);
  while (width > 1 && !allows_width(args, width))
    width /= 2;
  return width;
}

static fused_motion motion_of(const fused_args *args, const fused_instruction *what, int width) {
  const gt_shape *space = &args->space;
  const fused_access *access = &args->accesses[what->slot];
  const int64_t row_dims = args->row_dims ? args->row_dims : space->ndim;
  if (zero_steps(space, &access->element, space->ndim - row_dims) == row_dims)
    return MOVE_FOR_ROW;
  if (zero_steps(space, &access->element, space->ndim - 1))
    return MOVE_REPEATED;
  const int64_t size = (int64_t)gt_dtype_size((gt_dtype)what->dtype);
  const int64_t first = (int64_t)(uintptr_t)access->data + access->element.offset * size;
  return steps_by_vectors(space, &access->element, width) &&
                 first % min64(width * size, VECTOR_BYTES) == 0
             ? MOVE_WHOLE
             : MOVE_APART;
}

static int threads_for_row(int64_t length) {
  const int64_t needed = ceil_div(length, ELEMENTS_OF_ROW);
  int threads = 1;
  while (threads < needed)
    threads += threads < WARP ? threads : WARP;
  return threads;
}

bool form_of(fused_form *form, int *threads, const fused_args *args) {
  bool is_small = shape_count(&args->space) <= INT32_MAX;
  const int width = choose_width(args);
  *threads = args->row_dims ? threads_for_row(fused_row_length(args)) : LEAST_THREADS;
  memset(form, 0, offsetof(fused_form, instructions));
  form->width = (int16_t)width;
  form->count = (int16_t)(args->row_dims ? ELEMENTS_OF_ROW / width : width > 2 ? 2 : 4);
  form->dims = (int16_t)args->space.ndim;
  form->row_dims = (int16_t)args->row_dims;
  for (form->most_threads = LEAST_THREADS; form->most_threads < *threads;)
    form->most_threads *= 2;
  for (const fused_test *t = args->tests; t < args->tests + args->test_count; t++) {
    form->parents[form->test_count++] = (int16_t)t->parent;
    is_small &= fits(&args->space, &t->position) && t->length <= INT32_MAX;
  }
  for (int i = 0; i < args->instruction_count; i++) {
    const fused_instruction *what = &args->instructions[i];
    form->instructions[form->instruction_count++] = *what;
    if (moves_memory(what)) {
      form->motions[what->slot] = (int8_t)motion_of(args, what, width);
      is_small &= fits(&args->space, &args->accesses[what->slot].element);
    }
    /* These make pow a product, and a mean a sum. */
    if ((what->kind == FUSED_CONSTANT && what->dtype != GT_I64) || what->kind == FUSED_ROW_SUM) {
      const double value = args->constants[what->slot].real;
      form->literals[what->slot] = (int8_t)(value == 1 || value == 2 ? value : 0);
    }
  }
  return is_small;
}

int form_column_sums(const fused_form *form) {
  int count = 0;
  for (int i = 0; i < form->instruction_count; i++)
    count += form->instructions[i].kind == FUSED_COLUMN_SUM;
  return count;
}
