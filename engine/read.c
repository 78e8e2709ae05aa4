/* Looking at tensors: their properties, and their values on the host. */
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "engine/check.h"
#include "engine/graph/step_log.h"
#include "engine/handle.h"
#include "engine/meta/record.h"
#include "kernels/kernels.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/prediction.h"
#include "sbp/boxing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

gt_shape gt_shape_of(gt_tensor t) {
  const tensor *found = handle_resolve("gt_shape_of", t);
  return found ? found->value.shape : GT_SCALAR;
}

int64_t gt_size(gt_tensor t, int64_t dim) {
  const tensor *found = handle_resolve("gt_size", t);
  if (!found || !dim_resolve("gt_size", found->value.shape.ndim, &dim))
    return 0;
  return found->value.shape.dims[dim];
}

gt_dtype gt_dtype_of(gt_tensor t) {
  const tensor *found = handle_resolve("gt_dtype_of", t);
  return found ? found->value.local.dtype : GT_DTYPE_DEFAULT;
}

gt_layout gt_layout_of(gt_tensor t) {
  const tensor *found = handle_resolve("gt_layout_of", t);
  return found ? found->value.layout : (gt_layout){0};
}

int gt_describe(gt_tensor t, char *text, size_t capacity) {
  const tensor *found = handle_resolve("gt_describe", t);
  if (!found)
    return -1;
  return snprintf(text, capacity, "%s %s %s", shape_text(&found->value.shape).text,
                  gt_dtype_name(found->value.local.dtype), layout_text(&found->value.layout).text);
}

/* The whole value, in host memory on every rank. In a rehearsal a global float is not real, so it
 * is waited for and then read as 0. */
static bool read_whole(const char *caller, gt_tensor t, global *whole) {
  const tensor *source = handle_use_or_meta(caller, t);
  if (!source || !step_allows(caller))
    return false;
  if (watching.ranks)
    check_copies(caller, "t", &source->value);
  bool local = source->value.layout.placement->local;
  gt_layout everywhere = local ? GT_LOCAL(GT_CPU) : GT_ON(gt_placement_all(GT_CPU), GT_B);
  if (!meta_values_of(&source->value, whole))
    return false;
  if (!global_rebox(whole, &everywhere, &(boxing_cause){caller, "t", true})) {
    global_release(whole);
    return false;
  }
  if (source->value.local.device == GT_CUDA)
    prediction_host_waits();
  static int64_t zero;
  if (settings.no_kernels || (world.no_peers && !local && dtype_is_float(whole->local.dtype)))
    whole->local = (array){&zero, whole->local.dtype, GT_CPU, whole->shape, {0}};
  return true;
}

bool gt_to_host(gt_tensor t, gt_dtype dtype, void *data, size_t bytes) {
  const tensor *source = handle_resolve("gt_to_host", t);
  if (!source)
    return false;
  array to =
      array_dense(data, dtype ? dtype : source->value.local.dtype, GT_CPU, &source->value.shape);
  if (!gt_dtype_size(to.dtype))
    return gt_fail("gt_to_host: %d is not a dtype", dtype);
  if (array_bytes(&to) > (data ? bytes : 0))
    return gt_fail("gt_to_host: %s needs %zu bytes as %s, and the buffer has %zu",
                   global_text(&source->value).text, array_bytes(&to), gt_dtype_name(to.dtype),
                   data ? bytes : 0);
  global whole;
  if (!read_whole("gt_to_host", t, &whole))
    return false;
  if (settings.no_kernels)
    device_set_bytes(GT_CPU, data, 0, array_bytes(&to));
  else
    array_copy(&to, &whole.local);
  global_release(&whole);
  return true;
}

double gt_item(gt_tensor t) {
  const tensor *source = handle_resolve("gt_item", t);
  global whole;
  if (source && shape_count(&source->value.shape) != 1) {
    gt_fail("gt_item: %s is not a single element. Use gt_to_host",
            global_text(&source->value).text);
    return NAN;
  }
  if (!source || !read_whole("gt_item", t, &whole))
    return NAN;
  double value = element_load(whole.local.data, whole.local.dtype, 0);
  global_release(&whole);
  return value;
}

static void print_values(const array *a, int dim, int64_t offset) {
  enum { LONGEST = 10, EDGE = 3 };
  if (dim == a->shape.ndim) {
    if (a->dtype == GT_I64)
      printf("%" PRId64, ((const int64_t *)a->data)[offset]);
    else
      printf(dtype_is_float(a->dtype) ? "%7.4g" : "%.0f", element_load(a->data, a->dtype, offset));
    return;
  }
  int64_t length = a->shape.dims[dim];
  bool innermost = dim == a->shape.ndim - 1;
  printf("[");
  for (int64_t i = 0; i < length; i++) {
    if (i > 0)
      printf(",%s%*s", innermost ? "" : "\n", innermost ? 1 : dim + 1, "");
    if (length > LONGEST && i == EDGE) {
      printf("...");
      i = length - EDGE - 1;
    } else {
      print_values(a, dim + 1, offset + i * a->stride[dim]);
    }
  }
  printf("]");
}

bool gt_print(gt_tensor t) {
  char description[3 * sizeof(label)];
  global whole;
  if (!read_whole("gt_print", t, &whole))
    return false;
  if (world.rank == 0 || whole.layout.placement->local) {
    gt_describe(t, description, sizeof description);
    print_values(&whole.local, 0, 0);
    printf("\n%s\n", description);
    fflush(stdout);
  }
  global_release(&whole);
  return true;
}
