#include "ops/interop.h"

#include "engine/graph/step_log.h"
#include "engine/handle.h"
#include "engine/job.h"
#include "engine/write.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/options.h"

#include <dlpack/dlpack.h>
#include <inttypes.h>
#include <stdlib.h>

gt_shard shard_describe(const array *part, const box *place, const gt_shape *whole) {
  gt_shard shard = {part->data, part->dtype, part->device, part->shape, .whole = *whole};
  memcpy(shard.stride, part->stride, sizeof shard.stride);
  memcpy(shard.offset, place->offset, sizeof shard.offset);
  return shard;
}

typedef struct loan {
  gt_device device;
  void (*release)(void *context);
  void *context;
} loan;

static void end_loan(void *context) {
  loan ended = *(loan *)context;
  free(context);
  device_wait(ended.device);
  ended.release(ended.context);
}

/* A stride that is never stepped may be anything, as it is in DLPack. */
static bool take_strides(const char *caller, array *a, const int64_t *stride) {
  int64_t last = 0;
  for (int d = 0; stride && array_count(a) > 0 && d < a->shape.ndim; d++) {
    int64_t reach = 0;
    if (a->shape.dims[d] == 1)
      continue;
    if (stride[d] < 0)
      return fail_alone("%s: dimension %d has the stride %" PRId64 ", and none may be negative",
                        caller, d, stride[d]);
    if (__builtin_mul_overflow(stride[d], a->shape.dims[d], &reach) ||
        __builtin_add_overflow(last, reach, &last) || last > INT64_MAX / (int64_t)sizeof(double))
      return fail_alone("%s: the stride %" PRId64 " of dimension %d overflows an address", caller,
                        stride[d], d);
    a->stride[d] = stride[d];
  }
  return true;
}

static bool address_check(const char *caller, const array *a) {
  if (array_count(a) == 0)
    return true;
  if (!a->data)
    return fail_alone("%s: the address is NULL", caller);
  if ((uintptr_t)a->data % gt_dtype_size(a->dtype))
    return fail_alone("%s: the address %p is not aligned for %s", caller, a->data,
                      gt_dtype_name(a->dtype));
  return device_reaches(a->device, a->data) ||
         fail_alone("%s: the address %p is not memory of this rank's %s device", caller, a->data,
                    gt_device_name(a->device));
}

static gt_tensor borrow(const char *caller, void *data, const gt_shape *shape, gt_dtype dtype,
                        gt_device device, const gt_borrow_options *options) {
  if (!job_check(caller) || !step_allows(caller) || !shape_check(caller, shape) ||
      (!gt_dtype_size(dtype) && !fail_alone("%s: %d is not a dtype", caller, dtype)))
    return FAILED;
  global value = {*shape, GT_LOCAL(device), array_dense(data, dtype, device, shape), NULL};
  if (!value.layout.placement || !take_strides(caller, &value.local, options->stride) ||
      !address_check(caller, &value.local) || !device_follow_stream(device, options->stream))
    return FAILED;
  loan *terms = options->release ? checked_calloc(1, sizeof *terms) : NULL;
  if (terms)
    *terms = (loan){device, options->release, options->context};
  value.memory = storage_borrow(device, data, terms ? end_loan : NULL, terms);
  value.memory->fixed = value.memory->exposed = true;
  tensor *t = tensor_create(&value);
  /* Repeated elements cannot take different values, so this is read-only, as gt_expand is. */
  for (int d = 0; d < shape->ndim; d++)
    t->version.is_view |= value.local.stride[d] == 0;
  return handle_create(t);
}

gt_tensor gt_borrow(void *data, gt_shape shape, gt_dtype dtype, gt_device device,
                    const gt_borrow_options *options) {
  gt_borrow_options chosen;
  if (!options_read("gt_borrow", &chosen, sizeof chosen, options))
    return FAILED;
  return borrow("gt_borrow", data, &shape, dtype, device, &chosen);
}

/* Without the second test, a rank outside the placement might have no GPU to order. */
static bool uses_stream(const tensor *t) {
  return t->value.local.device == GT_CUDA && global_is_held(&t->value);
}

static const tensor *lend(const char *caller, gt_tensor handle, void *stream, gt_shard *shard) {
  tensor *t = handle_use(caller, handle);
  if (t && settings.no_kernels) {
    gt_fail("%s: in a dry run a tensor has no memory to lend. Read it with gt_to_host", caller);
    return NULL;
  }
  if (!t || !step_allows(caller) || !tensor_fix_address(t) || !global_claim(&t->value) ||
      (uses_stream(t) && !gpu_lead_stream(stream)))
    return NULL;
  t->value.memory->exposed = true;
  box place = global_box(&t->value);
  *shard = shard_describe(&t->value.local, &place, &t->value.shape);
  return t;
}

bool gt_shard_of(gt_tensor t, void *stream, gt_shard *shard) {
  return shard ? lend("gt_shard_of", t, stream, shard) != NULL
               : fail_alone("gt_shard_of: the shard to fill is NULL");
}

bool gt_shard_done(gt_tensor t, void *stream, bool written) {
  tensor *found = handle_resolve("gt_shard_done", t);
  if (!found || !step_allows("gt_shard_done") ||
      (uses_stream(found) && !device_follow_stream(GT_CUDA, stream)))
    return false;
  return !written || (handle_use("gt_shard_done", t) && tensor_begin_write("gt_shard_done", found));
}

/* kDLBool, which DLPack has had since version 0.8. */
enum { DLPACK_BOOL = 6, BITS_IN_BYTE = 8 };

static DLDataType dlpack_type(gt_dtype dtype) {
  const dtype_traits *traits = dtype_traits_of(dtype);
  uint8_t code = traits->is_signed ? kDLInt : kDLUInt;
  if (traits->kind != KIND_INTEGER)
    code = dtype == GT_BOOL ? DLPACK_BOOL : dtype == GT_BF16 ? kDLBfloat : kDLFloat;
  return (DLDataType){code, (uint8_t)(gt_dtype_size(dtype) * BITS_IN_BYTE), 1};
}

static bool read_dlpack_type(DLDataType type, gt_dtype *dtype) {
  for (*dtype = 1; (int)*dtype < DTYPE_COUNT; ++*dtype)
    if (dlpack_type(*dtype).code == type.code && dlpack_type(*dtype).bits == type.bits &&
        type.lanes == 1)
      return true;
  return fail_alone("gt_from_dlpack: no dtype has the type code %d, %d bits and %d lanes. Convert "
                    "the tensor first",
                    type.code, type.bits, type.lanes);
}

static bool read_dlpack_device(DLDeviceType type, gt_device *device) {
  *device = type == kDLCUDA || type == kDLCUDAManaged ? GT_CUDA : GT_CPU;
  return *device == GT_CUDA || type == kDLCPU || type == kDLCUDAHost ||
         fail_alone("gt_from_dlpack: the device type %d is neither cpu nor cuda", type);
}

static void delete_imported(void *context) {
  DLManagedTensor *managed = context;
  if (managed->deleter)
    managed->deleter(managed);
}

gt_tensor gt_from_dlpack(DLManagedTensor *managed, void *stream) {
  if (!managed) {
    fail_alone("gt_from_dlpack: the tensor is NULL");
    return FAILED;
  }
  const DLTensor *source = &managed->dl_tensor;
  gt_dtype dtype = GT_DTYPE_DEFAULT;
  gt_device device = GT_CPU;
  if (!read_dlpack_type(source->dtype, &dtype) ||
      !read_dlpack_device(source->device.device_type, &device))
    return FAILED;
  gt_shape shape = {.ndim = source->ndim};
  for (int d = 0; d < source->ndim && d < GT_MAX_DIMS; d++)
    shape.dims[d] = source->shape[d];
  return borrow("gt_from_dlpack", source->data ? (char *)source->data + source->byte_offset : NULL,
                &shape, dtype, device,
                GT_OPTIONS(gt_borrow_options, .stride = source->strides, .release = delete_imported,
                           .context = managed, .stream = stream));
}

typedef struct exported {
  DLManagedTensor managed;
  gt_shard shard;
  storage *memory;
} exported;

static void delete_exported(DLManagedTensor *managed) {
  exported *old = managed->manager_ctx;
  storage_release(old->memory);
  free(old);
}

DLManagedTensor *gt_to_dlpack(gt_tensor t, void *stream) {
  gt_shard shard;
  const tensor *source = lend("gt_to_dlpack", t, stream, &shard);
  if (!source)
    return NULL;
  exported *made = checked_calloc(1, sizeof *made);
  bool on_gpu = shard.device == GT_CUDA;
  made->shard = shard;
  made->memory = storage_retain(source->value.memory);
  made->managed = (DLManagedTensor){
      .dl_tensor = {.data = shard.data,
                    .device = {on_gpu ? kDLCUDA : kDLCPU, on_gpu ? gpu_index() : 0},
                    .ndim = (int)shard.shape.ndim,
                    .dtype = dlpack_type(shard.dtype),
                    .shape = made->shard.shape.dims,
                    .strides = made->shard.stride},
      .manager_ctx = made,
      .deleter = delete_exported};
  return &made->managed;
}
