/* Safetensors files. An accepted one's tensors tile its data, and survive being written again. */
#include "nn/checkpoint/format/format.h"
#include "runtime/shape.h"
#include "tests/fuzz/harness.h"

static void add_file(stored_tensor *tensors, int count) {
  size_t data_bytes = 0;
  blob header;
  for (stored_tensor *t = tensors; t < tensors + count; t++) {
    t->bytes = shape_count(&t->shape) * (int64_t)gt_dtype_size(t->dtype);
    data_bytes += (size_t)t->bytes;
  }
  header_write(&(stored_list){tensors, count}, &header, &(problem){0});
  char *file = checked_calloc(header.size + data_bytes, 1);
  add_seed(memcpy(file, header.data, header.size), header.size + data_bytes);
  free(file);
  free(header.data);
}

void add_seeds(void) {
  stored_tensor tensors[] = {{"a", GT_SHAPE(2), GT_F32},
                             {"empty", GT_SHAPE(1 << 30, 0, 1 << 29), GT_I64},
                             {"\"\\\n\xc3\xa9", GT_SCALAR, GT_BF16},
                             {"b", GT_SHAPE(1, 1, 1, 1, 1, 1, 1, 3), GT_BOOL}};
  for (int count = 0; count <= 4; count++)
    add_file(tensors, count);
}

static void check_tiling(const stored_list *tensors, int64_t start, int64_t end) {
  for (int i = 0; i < tensors->count; i++) {
    const stored_tensor *t = &tensors->items[i];
    assert(t->offset == start && t->bytes >= 0 && t->shape.ndim <= GT_MAX_DIMS);
    assert(!t->dtype || t->bytes == shape_count(&t->shape) * (int64_t)gt_dtype_size(t->dtype));
    for (int other = 0; other < i; other++)
      assert(strcmp(tensors->items[other].name, t->name) != 0);
    start += t->bytes;
  }
  assert(start == end);
}

static void check_rewriting(const stored_tensor *t) {
  stored_list parsed = {0};
  blob header;
  problem p = {0};
  header_write(&(stored_list){(stored_tensor *)t, 1}, &header, &p);
  header_parse(header.data, header.size, (int64_t)header.size + t->bytes, &parsed, &p);
  assert(!problem_exists(&p) && parsed.count == 1);
  assert(!strcmp(parsed.items->name, t->name) && parsed.items->dtype == t->dtype);
  assert(!memcmp(&parsed.items->shape, &t->shape, sizeof t->shape));
  stored_list_clear(&parsed);
  free(header.data);
}

static void try_file(const char *data, size_t size) {
  stored_list tensors = {0};
  problem p = {0};
  size_t header_bytes = 0;
  const bool accepted = header_parse(data, size, (int64_t)size, &tensors, &p);
  assert(accepted ? !problem_exists(&p) : problem_exists(&p) && tensors.count == 0);
  if (accepted && header_measure(data, size, (int64_t)size, &header_bytes, &p))
    check_tiling(&tensors, (int64_t)header_bytes, (int64_t)size);
  for (int i = 0; i < tensors.count; i++)
    if (tensors.items[i].dtype)
      check_rewriting(&tensors.items[i]);
  stored_list_clear(&tensors);
}

/* Most mutations spoil the length, so each is tried again with one that ends at the last brace. */
void try_input(const char *data, size_t size) {
  try_file(data, size);
  const char *last = memrchr(data, '}', size);
  if (!last || last - data < LENGTH_BYTES)
    return;
  while (last + 1 < data + size && last[1] == ' ')
    last++;
  char *mended = memcpy(checked_calloc(size, 1), data, size);
  memcpy(mended, &(int64_t){last + 1 - data - LENGTH_BYTES}, LENGTH_BYTES);
  try_file(mended, size);
  free(mended);
}
