/* Devices, dtypes, shapes and the conventions that the whole API shares. */
#ifndef GESTALT_TYPES_H
#define GESTALT_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define GT_BEGIN_DECLS extern "C" {
#define GT_END_DECLS }
#else
#define GT_BEGIN_DECLS
#define GT_END_DECLS
#endif

#ifdef __GNUC__
#define GT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define GT_PRINTF(format_at, first_at)
#endif

GT_BEGIN_DECLS

#define GT_MAX_DIMS 8
#define GT_MAX_MESH_AXES 4

typedef enum gt_device { GT_CPU = 1, GT_CUDA = 2 } gt_device;

typedef enum gt_dtype {
  GT_DTYPE_DEFAULT = 0, /* whatever the function that takes it documents */
  GT_BOOL = 1,
  GT_U8 = 2,
  GT_I32 = 3,
  GT_I64 = 4,
  GT_F16 = 5,
  GT_BF16 = 6,
  GT_F32 = 7,
  GT_F64 = 8,
  GT_I8 = 9,
  GT_I16 = 10,
} gt_dtype;

typedef struct gt_shape {
  int64_t ndim;
  int64_t dims[GT_MAX_DIMS];
} gt_shape;

/* GT_SHAPE(2, 3) is a shape of two dimensions. The sizes may have any integer types. */
#define GT_SHAPE(...) GT_PRIVATE_SHAPE(__VA_ARGS__)

/* The shape with no dimensions. */
#define GT_SCALAR (GT_PRIVATE_LITERAL(gt_shape){0, {0}})

/* A list of dimensions, such as GT_DIMS(0, -1). A negative one counts from the end. */
typedef gt_shape gt_dims;
#define GT_DIMS(...) GT_SHAPE(__VA_ARGS__)
#define GT_ALL_DIMS GT_SCALAR

/* An options struct begins with its size, so that it can grow, and a zero field means the
 * default. NULL means all the defaults. GT_OPTIONS(gt_adamw_options, .lr = 1e-3) points to one,
 * which lasts until the end of the block in C, and until the end of the statement in C++. */
#define GT_OPTIONS(type, ...) GT_PRIVATE_ADDRESS(type, {.size = sizeof(type), __VA_ARGS__})
/* Asks for a true zero in a floating-point option whose default is something else. */
#define GT_ZERO (-0.0)

/* "f32", "bf16" and so on; "invalid" for a value outside the enum. */
const char *gt_dtype_name(gt_dtype dtype);
/* The bytes in one element; 0 for a value outside the enum. */
size_t gt_dtype_size(gt_dtype dtype);
/* "cpu" or "cuda"; "invalid" for a value outside the enum. */
const char *gt_device_name(gt_device device);

GT_END_DECLS

/* C++ has no compound literals, and refuses to narrow a size_t between braces. */
#ifdef __cplusplus
#define GT_PRIVATE_LITERAL(type) type
#define GT_PRIVATE_ADDRESS(type, ...) (&static_cast<const type &>(type __VA_ARGS__))
#define GT_PRIVATE_SHAPE(...)                                                                      \
  ([](auto... gt_sizes) {                                                                          \
    return gt_shape{sizeof...(gt_sizes), {static_cast<int64_t>(gt_sizes)...}};                     \
  }(__VA_ARGS__))
#else
#define GT_PRIVATE_LITERAL(type) (type)
#define GT_PRIVATE_ADDRESS(type, ...) (&(type)__VA_ARGS__)
#define GT_PRIVATE_COUNT(...) ((int64_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
#define GT_PRIVATE_SHAPE(...) ((gt_shape){GT_PRIVATE_COUNT(__VA_ARGS__), {__VA_ARGS__}})
#endif

#endif
