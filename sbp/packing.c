#include "sbp/packing.h"

#include "kernels/kernels.h"

/* How many pieces, from `first` on, have one shape and lie evenly spaced in the part. It gives them
 * as one view, with a new first dimension, since a copy for each of many ranks would be slow. */
static int even_pieces(const array *part, const box *held, const box *first, int most,
                       array *view) {
  const int ndim = (int)part->shape.ndim;
  int64_t spacing = 0;
  int count = 1;
  *view = array_part(part, held, first);
  for (; count < most && ndim < GT_MAX_DIMS && shape_equal(&first[count].shape, &first->shape);
       count++) {
    int64_t step = 0;
    for (int d = 0; d < ndim; d++)
      step += (first[count].offset[d] - first[count - 1].offset[d]) * part->stride[d];
    if (step <= 0 || (count > 1 && step != spacing))
      break;
    spacing = step;
  }
  if (count == 1)
    return 1;
  for (int d = (int)view->shape.ndim++; d > 0; d--) {
    view->shape.dims[d] = view->shape.dims[d - 1];
    view->stride[d] = view->stride[d - 1];
  }
  view->shape.dims[0] = count;
  view->stride[0] = spacing;
  return count;
}

void pieces_copy(const array *part, const box *held, const pieces *list, int members, char *packed,
                 gt_dtype dtype, bool packing) {
  for (int i = 0; i < members;) {
    if (list->counts[i] == 0) {
      i++;
      continue;
    }
    array piece;
    i += even_pieces(part, held, &list->boxes[i], members - i, &piece);
    array flat = array_dense(packed, dtype, part->device, &piece.shape);
    array_copy(packing ? &flat : &piece, packing ? &piece : &flat);
    packed += array_bytes(&flat);
  }
}

void pieces_copy_padded(const array *part, const box *held, const pieces *list, int members,
                        char *padded, int64_t pitch, bool packing) {
  const int64_t element = (int64_t)gt_dtype_size(part->dtype);
  const bool is_flat = list->in_order && array_is_dense(part);
  for (int i = 0, run = 1; i < members; i += run, run = 1) {
    const int64_t count = list->counts[i];
    if (count == 0)
      continue;
    array piece = array_part(part, held, &list->boxes[i]);
    while (is_flat && i + run < members && list->counts[i + run] == count)
      run++;
    if (is_flat)
      piece = array_dense(piece.data, part->dtype, part->device, &GT_SHAPE(run, count));
    array flat = array_dense(padded + i * pitch * element, part->dtype, part->device, &piece.shape);
    if (is_flat)
      flat.stride[0] = pitch;
    array_copy(packing ? &flat : &piece, packing ? &piece : &flat);
  }
}
