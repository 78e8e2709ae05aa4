/* Reading one shard. A range along a merged dimension is not a box in the stored tensor's view, but
 * it is a few boxes: the rest of one block, whole blocks, and the start of another, at each level.
 */
#include "engine/launch.h"
#include "nn/checkpoint/disk/file.h"
#include "nn/checkpoint/source.h"
#include "runtime/allocator.h"
#include "runtime/settings.h"

typedef struct reading {
  const source *from;
  const box *part;
  const array *to;
  open_file file;
  problem *problem;
} reading;

/* A box of the view, and where its elements go. */
typedef struct piece {
  box within;
  array to; /* with the view's dimensions */
} piece;

/* Reads the box densely, with one call for each run that is contiguous in the file. */
static bool read_runs(const reading *r, const box *b, char *data) {
  const gt_shape *view = &r->from->view;
  const int64_t element = (int64_t)gt_dtype_size(r->from->stored->dtype);
  int64_t outer = max64(view->ndim - 1, 0);
  while (outer > 0 && b->shape.dims[outer] == view->dims[outer])
    outer--;
  const int64_t run_bytes = shape_span(&b->shape, outer, view->ndim) * element;
  for (int64_t run = 0; run < shape_span(&b->shape, 0, outer); run++) {
    int64_t offset = r->from->stored->offset;
    int64_t rest = run;
    for (int64_t d = min64(outer, view->ndim - 1); d >= 0; d--) {
      int64_t length = d < outer ? b->shape.dims[d] : 1;
      offset += (b->offset[d] + rest % length) * shape_span(view, d + 1, view->ndim) * element;
      rest /= length;
    }
    if (!file_read(&r->file, data + run * run_bytes, (size_t)run_bytes, offset, r->problem))
      return false;
  }
  return true;
}

static bool read_piece(const reading *r, piece *p) {
  /* A stored bool may be any byte. */
  gt_dtype dtype = r->from->stored->dtype == GT_BOOL ? GT_U8 : r->from->stored->dtype;
  p->to.shape = p->within.shape;
  if (dtype == p->to.dtype && array_is_dense(&p->to))
    return read_runs(r, &p->within, p->to.data);
  array raw = array_dense(NULL, dtype, GT_CPU, &p->within.shape);
  storage *memory = storage_create(GT_CPU, array_bytes(&raw));
  if (!memory)
    return false;
  raw.data = memory->data;
  bool done = read_runs(r, &p->within, raw.data) && launch_copy("load", &p->to, &raw);
  storage_release(memory);
  return done;
}

/* Sets the piece, along dimension d of the tensor, to the largest box that begins at `position` and
 * is no longer than `most`. Gives its length. */
static int64_t narrow(const reading *r, int d, int64_t position, int64_t most, piece *p) {
  const source *s = r->from;
  int64_t block = 1;
  int64_t length = 1;
  for (int i = s->first[d + 1] - 1; i >= s->first[d]; i--) {
    const int dim = s->order[i];
    const int64_t size = s->view.dims[dim];
    const int64_t offset = position / block % size;
    const int64_t blocks = length == block ? min64(most / block, size - offset) : 1;
    p->within.offset[dim] = offset;
    p->within.shape.dims[dim] = blocks;
    p->to.stride[dim] = block * r->to->stride[d];
    length *= blocks;
    block *= size;
  }
  return length;
}

static bool read_from_dimension(const reading *r, int d, piece p) {
  if (d == r->part->shape.ndim)
    return read_piece(r, &p);
  const int64_t size = r->part->shape.dims[d];
  char *start = p.to.data;
  for (int64_t done = 0; done < size;) {
    p.to.data = start + done * r->to->stride[d] * (int64_t)gt_dtype_size(p.to.dtype);
    done += narrow(r, d, r->part->offset[d] + done, size - done, &p);
    if (!read_from_dimension(r, d + 1, p))
      return false;
  }
  return true;
}

bool source_read(const gt_weights *weights, const source *from, const box *part, const array *to,
                 problem *p) {
  if (settings.no_kernels || shape_count(&part->shape) == 0)
    return true;
  reading r = {from, part, to, .problem = p};
  piece whole = {{.shape = from->view}, array_dense(to->data, to->dtype, GT_CPU, &from->view)};
  bool done = weights_open_file(weights, from->stored->file, &r.file, p) &&
              read_from_dimension(&r, 0, whole);
  file_close(&r.file);
  return done;
}
