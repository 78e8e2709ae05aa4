/* A safetensors file is a 64-bit length, that many bytes of JSON, and the tensors' elements. */
#include "nn/checkpoint/format/format.h"
#include "runtime/dtype.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors is little-endian");

#define VERSION_KEY "gestalt_format_version"

static const char *const DTYPE_NAMES[DTYPE_COUNT] = {
    [GT_BOOL] = "BOOL", [GT_U8] = "U8",   [GT_I32] = "I32", [GT_I64] = "I64", [GT_F16] = "F16",
    [GT_BF16] = "BF16", [GT_F32] = "F32", [GT_F64] = "F64", [GT_I8] = "I8",   [GT_I16] = "I16"};

static gt_dtype dtype_named(const char *name) {
  for (gt_dtype dtype = 1; (int)dtype < DTYPE_COUNT; dtype++)
    if (!strcmp(name, DTYPE_NAMES[dtype]))
      return dtype;
  return GT_DTYPE_DEFAULT;
}

void stored_list_clear(stored_list *list) {
  for (int i = 0; i < list->count; i++) {
    free(list->items[i].name);
    free(list->items[i].checksums);
  }
  LIST_CLEAR(*list);
}

bool header_measure(const char *start, size_t size, int64_t file_bytes, size_t *header_bytes,
                    problem *p) {
  static const char pointer[] = "version https://git-lfs";
  uint64_t length = 0;
  if (size < LENGTH_BYTES || file_bytes < LENGTH_BYTES)
    return problem_set(p, "it is truncated: it has only %" PRId64 " bytes", file_bytes);
  if (size >= sizeof pointer && !memcmp(start, pointer, sizeof pointer - 1))
    return problem_set(p, "it is only a Git LFS pointer. Run git lfs pull");
  memcpy(&length, start, sizeof length);
  if (length > MOST_JSON_BYTES && !memcmp(start, "PK\x03\x04", 4))
    return problem_set(p, "it is a zip archive, as torch.save writes. Convert it to safetensors");
  if (length > MOST_JSON_BYTES)
    return problem_set(p,
                       "its header claims %" PRIu64 " bytes, and the limit is %d. Is it a "
                       "safetensors file?",
                       length, MOST_JSON_BYTES);
  *header_bytes = LENGTH_BYTES + length;
  return (int64_t)*header_bytes <= file_bytes ||
         problem_set(p, "it is truncated: its header needs %zu bytes, and it has %" PRId64,
                     *header_bytes, file_bytes);
}

static bool read_sizes(const json_t *list, size_t most, int64_t *sizes) {
  if (!json_is_array(list) || json_array_size(list) > most)
    return false;
  for (size_t i = 0; i < json_array_size(list); i++) {
    sizes[i] = json_integer_value(json_array_get(list, i));
    if (!json_is_integer(json_array_get(list, i)) || sizes[i] < 0)
      return false;
  }
  return true;
}

/* An empty tensor's other sizes must not overflow either, since they make its strides. */
static bool count_elements(const gt_shape *shape, int64_t *count) {
  int64_t most_bytes = sizeof(double);
  *count = 1;
  for (int d = 0; d < shape->ndim; d++) {
    if (shape->dims[d] && __builtin_mul_overflow(most_bytes, shape->dims[d], &most_bytes))
      return false;
    *count *= shape->dims[d];
  }
  return true;
}

/* Leaves the offset counted from the start of the data. */
static bool parse_tensor(const char *name, const json_t *entry, stored_tensor *t, problem *p) {
  const char *dtype = json_string_value(json_object_get(entry, "dtype"));
  const json_t *shape = json_object_get(entry, "shape");
  const json_t *offsets = json_object_get(entry, "data_offsets");
  int64_t range[2] = {0};
  int64_t count = 0;
  if (!dtype)
    return problem_set(p, "\"%s\" has no dtype", name);
  if (!read_sizes(shape, GT_MAX_DIMS, t->shape.dims))
    return problem_set(p, "the shape of \"%s\" is not a list of at most %d sizes", name,
                       GT_MAX_DIMS);
  if (json_array_size(offsets) != 2 || !read_sizes(offsets, 2, range) || range[0] > range[1])
    return problem_set(p, "the offsets of \"%s\" are not a start and an end", name);
  t->shape.ndim = (int64_t)json_array_size(shape);
  t->dtype = dtype_named(dtype);
  t->offset = range[0];
  t->bytes = range[1] - range[0];
  if (!count_elements(&t->shape, &count))
    return problem_set(p, "the size of \"%s\" overflows", name);
  int64_t needed = count * (int64_t)gt_dtype_size(t->dtype);
  if (t->dtype && needed != t->bytes)
    return problem_set(p, "\"%s\" needs %" PRId64 " bytes, and its offsets span %" PRId64, name,
                       needed, t->bytes);
  t->name = checked_strdup(name);
  return true;
}

static int by_offset(const void *left, const void *right) {
  const stored_tensor *a = left;
  const stored_tensor *b = right;
  if (a->offset != b->offset)
    return a->offset < b->offset ? -1 : 1;
  return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static bool lay_out(stored_list *tensors, int64_t header_bytes, int64_t data_bytes, problem *p) {
  int64_t end = 0;
  if (tensors->count > 0)
    qsort(tensors->items, (size_t)tensors->count, sizeof(stored_tensor), by_offset);
  for (int i = 0; i < tensors->count; i++) {
    stored_tensor *t = &tensors->items[i];
    if (t->offset < end)
      return problem_set(p, "\"%s\" overlaps \"%s\"", t->name, t[-1].name);
    if (t->offset + t->bytes > data_bytes)
      return problem_set(p,
                         "it is truncated: \"%s\" ends at byte %" PRId64 " of the data, which has "
                         "%" PRId64,
                         t->name, t->offset + t->bytes, data_bytes);
    if (t->offset > end)
      return problem_set(p, "there is a gap before \"%s\"", t->name);
    end += t->bytes;
    t->offset += header_bytes;
  }
  return end == data_bytes ||
         problem_set(p, "%" PRId64 " bytes follow its last tensor", data_bytes - end);
}

static bool parse_tensors(json_t *root, stored_list *tensors, problem *p) {
  const char *version =
      json_string_value(json_object_get(json_object_get(root, METADATA_KEY), VERSION_KEY));
  if (version && strtoll(version, NULL, 10) > FORMAT_VERSION)
    return problem_set(p, "its format version is %s, and this release reads up to %d. Upgrade",
                       version, FORMAT_VERSION);
  json_object_del(root, METADATA_KEY);
  if (json_object_size(root) > MOST_TENSORS)
    return problem_set(p, "it lists more than the limit of %d tensors", MOST_TENSORS);
  const char *name = NULL;
  json_t *entry = NULL;
  json_object_foreach(root, name, entry) {
    stored_tensor t = {0};
    if (!parse_tensor(name, entry, &t, p))
      return false;
    LIST_PUSH(*tensors, t);
  }
  return true;
}

bool header_parse(const char *start, size_t size, int64_t file_bytes, stored_list *tensors,
                  problem *p) {
  size_t bytes = 0;
  if (!header_measure(start, size, file_bytes, &bytes, p))
    return false;
  if (size < bytes)
    return problem_set(p, "it is truncated within its header");
  json_t *root = json_parse_object(start + LENGTH_BYTES, bytes - LENGTH_BYTES, p);
  bool good = root && parse_tensors(root, tensors, p) &&
              lay_out(tensors, (int64_t)bytes, file_bytes - (int64_t)bytes, p) &&
              checksums_read(start, bytes, tensors, p);
  json_decref(root);
  if (!good)
    stored_list_clear(tensors);
  return good;
}

static json_t *describe(const stored_tensor *t, json_int_t offset) {
  json_t *shape = json_array();
  for (int d = 0; d < t->shape.ndim; d++)
    json_array_append_new(shape, json_integer(t->shape.dims[d]));
  return json_pack("{ss so s[II]}", "dtype", DTYPE_NAMES[t->dtype], "shape", shape, "data_offsets",
                   offset, offset + t->bytes);
}

bool header_write(const stored_list *tensors, blob *header, problem *p) {
  char version[16];
  snprintf(version, sizeof version, "%d", FORMAT_VERSION);
  /* transformers refuses a file that does not give "pt" as its format. */
  json_t *root = json_pack("{s{ss ss}}", METADATA_KEY, "format", "pt", VERSION_KEY, version);
  int64_t data_bytes = 0;
  for (int i = 0; i < tensors->count; i++) {
    json_object_set_new(root, tensors->items[i].name, describe(&tensors->items[i], data_bytes));
    data_bytes += tensors->items[i].bytes;
  }
  /* The checksums open the header and its metadata, and the JSON goes on from inside that. Spaces
   * pad it, so that the data is aligned. */
  const size_t opening = strlen("{\"" METADATA_KEY "\":{");
  const size_t json_bytes = json_dumpb(root, NULL, 0, JSON_COMPACT);
  char *json = checked_calloc(json_bytes, 1);
  json_dumpb(root, json, json_bytes, JSON_COMPACT);
  json_decref(root);
  const blob start = checksums_begin_header(tensors);
  header->size = (start.size + json_bytes - opening + 7) / 8 * 8;
  header->data = checked_realloc(start.data, header->size, 1);
  memcpy(header->data, &(uint64_t){header->size - LENGTH_BYTES}, LENGTH_BYTES);
  memset(header->data + start.size, ' ', header->size - start.size);
  memcpy(header->data + start.size, json + opening, json_bytes - opening);
  free(json);
  checksums_seal(header);

  /* Nothing is written that could not be read. */
  stored_list parsed = {0};
  bool readable =
      header_parse(header->data, header->size, (int64_t)header->size + data_bytes, &parsed, p);
  stored_list_clear(&parsed);
  return readable;
}
