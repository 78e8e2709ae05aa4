#include "fusion/coordinates.h"

bool space_cut(index_space *space) {
  gt_shape *shape = &space->shape;
  if (!space->cut_size || shape->ndim == GT_MAX_DIMS)
    return false;
  for (int64_t d = shape->ndim++; d > space->cut_dim; d--)
    shape->dims[d] = shape->dims[d - 1];
  shape->dims[space->cut_dim] /= space->cut_size;
  shape->dims[space->cut_dim + 1] = space->cut_size;
  return true;
}

affine space_position(const index_space *space, int64_t first) {
  affine position = {0};
  for (int64_t d = first; d < space->shape.ndim; d++)
    position.step[d] = shape_span(&space->shape, d + 1, space->shape.ndim);
  return position;
}

int64_t affine_largest(const index_space *space, const affine *f) {
  int64_t largest = f->offset;
  for (int64_t d = 0; d < space->shape.ndim; d++)
    largest += f->step[d] * (space->shape.dims[d] - 1);
  return largest;
}

bool affine_is_onto(const index_space *space, const affine *f, int64_t count) {
  int64_t covered = 1;
  for (int64_t d = 0; d < space->shape.ndim && covered < count;) {
    const bool is_next = f->step[d] == covered && space->shape.dims[d] > 1;
    covered *= is_next ? space->shape.dims[d] : 1;
    d = is_next ? 0 : d + 1;
  }
  return covered == count && count == shape_count(&space->shape);
}

static void add_multiple(affine *to, const affine *from, int64_t factor) {
  to->offset += factor * from->offset;
  for (int d = 0; d < GT_MAX_DIMS; d++)
    to->step[d] += factor * from->step[d];
}

/* Divides *f by `size`, and gives the remainder, if both are affine. The offset may be negative,
 * where a join has shifted a coordinate. */
static bool divide(index_space *space, affine *f, int64_t size, affine *remainder) {
  *remainder = (affine){.offset = (f->offset % size + size) % size};
  f->offset = (f->offset - remainder->offset) / size;
  for (int64_t d = 0; d < space->shape.ndim; d++) {
    const int64_t step = f->step[d];
    const int64_t length = space->shape.dims[d];
    f->step[d] = step % size ? 0 : step / size;
    remainder->step[d] = step % size ? step : 0;
    if (remainder->step[d] * (length - 1) < size)
      continue;
    if (size % step == 0 && length % (size / step) == 0) {
      space->cut_dim = d;
      space->cut_size = size / step;
    }
    return false;
  }
  return affine_largest(space, remainder) < size;
}

bool coordinates_from_position(index_space *space, affine position, const gt_shape *shape,
                               int64_t first, coordinates *at) {
  for (int64_t d = shape->ndim - 1; d >= first; d--)
    if (!divide(space, &position, shape->dims[d], &at->along[d]))
      return false;
  return true;
}

affine coordinates_to_element(const recipe_operand *o, const coordinates *at) {
  affine element = {.offset = o->offset};
  for (int64_t d = 0; d < o->view.shape.ndim; d++)
    if (o->view.shape.dims[d] > 1)
      add_multiple(&element, &at->along[d], o->view.stride[d]);
  return element;
}

/* Each dimension of the view steps along one dimension of the array, or spans several whole ones.
 * `reach` makes sure that no coordinate runs over into the next. */
bool coordinates_through_view(index_space *space, const recipe_operand *o, const coordinates *at,
                              const gt_shape *shape, coordinates *inner) {
  const array whole = array_dense(NULL, o->view.dtype, o->view.device, shape);
  int64_t reach[GT_MAX_DIMS] = {0};
  *inner = (coordinates){0};
  for (int64_t j = 0; j < shape->ndim; j++)
    reach[j] = inner->along[j].offset = o->offset / whole.stride[j] % shape->dims[j];
  for (int64_t d = 0; d < o->view.shape.ndim; d++) {
    affine left = at->along[d];
    for (int64_t count = o->view.shape.dims[d], stride = o->view.stride[d]; count > 1 && stride;) {
      int64_t j = 0;
      while (j < shape->ndim && (whole.stride[j] > stride || shape->dims[j] == 1))
        j++;
      if (j == shape->ndim || stride % whole.stride[j])
        return false;
      const int64_t step = stride / whole.stride[j];
      const bool fits = step * (count - 1) < shape->dims[j];
      const int64_t taken = fits ? count : shape->dims[j] / step;
      affine part = left;
      if (!fits && (taken < 2 || shape->dims[j] % step || count % taken ||
                    !divide(space, &left, taken, &part)))
        return false;
      add_multiple(&inner->along[j], &part, step);
      reach[j] += step * (taken - 1);
      if (reach[j] >= shape->dims[j])
        return false;
      count /= taken;
      stride *= taken;
    }
  }
  return true;
}

static affine *nth_affine(fused_args *program, int n) {
  if (n < program->access_count)
    return &program->accesses[n].element;
  return &program->tests[n - program->access_count].position;
}

void program_coalesce(fused_args *program) {
  gt_shape *space = &program->space;
  const int count = program->access_count + program->test_count;
  for (int64_t d = space->ndim - 1; d > 0; d--) {
    const int64_t first_of_row = space->ndim - program->row_dims;
    bool merges = d != first_of_row;
    for (int n = 0; merges && n < count; n++) {
      const int64_t *step = nth_affine(program, n)->step;
      merges = step[d - 1] == step[d] * space->dims[d];
    }
    if (!merges)
      continue;
    space->dims[d] *= space->dims[d - 1];
    const size_t moved = (size_t)(space->ndim-- - d) * sizeof(int64_t);
    memmove(&space->dims[d - 1], &space->dims[d], moved);
    for (int n = 0; n < count; n++)
      memmove(&nth_affine(program, n)->step[d - 1], &nth_affine(program, n)->step[d], moved);
    program->row_dims -= d > first_of_row;
  }
}
