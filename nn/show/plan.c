/* A table of tensors, with their layouts and their bytes on a rank. */
#include "engine/job.h"
#include "gestalt/job.h"
#include "gestalt/show.h"
#include "nn/checkpoint/weights.h"
#include "nn/model.h"
#include "nn/show/page.h"

enum { NAME, SHAPE, DTYPE, LAYOUT, ZERO, BYTES, COLUMNS };
typedef struct row {
  label cells[COLUMNS];
} row;

static label bytes_text(double bytes) {
  static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  const int step = 1024;
  size_t unit = 0;
  for (; bytes >= step && unit + 1 < sizeof UNITS / sizeof *UNITS; unit++)
    bytes /= step;
  label text = {""};
  label_append(&text, "%.*f %s", unit ? 2 : 0, bytes, UNITS[unit]);
  return text;
}

static double shard_bytes(const global *value, int member) {
  const box shard = shard_box(&value->shape, &value->layout, member);
  return (double)shape_count(&shard.shape) * (double)gt_dtype_size(value->local.dtype);
}

/* ZeRO's level, and the layout of what it shards. */
static label zero_text(const tensor *t) {
  const sharding *s = t->parameter.sharding;
  label text = {""};
  if (s) {
    const int level = !layout_equal(&s->used, &t->value.layout) ? 3
                      : !layout_equal(&s->used, &s->gradient)   ? 2
                                                                : 1;
    label_append(&text, "%d: %s", level, sbp_text(&s->state).text);
  }
  return text;
}

/* The first member's shard is the largest. */
static row row_of(const char *name, const tensor *t) {
  row r = {
      {[SHAPE] = shape_text(&t->value.shape),
       [LAYOUT] = t->value.layout.placement->local ? (label){"local"} : sbp_text(tensor_layout(t)),
       [ZERO] = zero_text(t),
       [BYTES] = bytes_text(shard_bytes(&t->value, 0))}};
  label_append(&r.cells[NAME], "%s", name);
  label_append(&r.cells[DTYPE], "%s", gt_dtype_name(t->value.local.dtype));
  return r;
}

static void write_row(FILE *page, const row *r, const int *widths) {
  for (int c = 0; c < BYTES; c++)
    if (widths[c])
      fprintf(page, "%-*s  ", widths[c], r->cells[c].text);
  fprintf(page, "%*s\n", widths[BYTES], r->cells[BYTES].text);
}

static void write_total(FILE *page, const gt_named_tensor *tensors, int count) {
  double *held = checked_calloc((size_t)gt_world_size(), sizeof *held);
  double elements = 0;
  double bytes = 0;
  for (int i = 0; i < count; i++) {
    const global *value = &handle_peek(tensors[i].tensor)->value;
    const gt_placement placement = value->layout.placement;
    elements += (double)shape_count(&value->shape);
    bytes += (double)shape_count(&value->shape) * (double)gt_dtype_size(value->local.dtype);
    for (int member = 0; member < (placement->local ? gt_world_size() : placement->size); member++)
      held[placement->local ? member : placement->ranks[member]] +=
          shard_bytes(value, placement->local ? 0 : member);
  }
  int fullest = 0;
  for (int rank = 0; rank < gt_world_size(); rank++)
    fullest = held[rank] > held[fullest] ? rank : fullest;
  fprintf(page, "%.0f elements take %s. Rank %d holds the most: %s.", elements,
          bytes_text(bytes).text, fullest, bytes_text(held[fullest]).text);
  free(held);
}

static const char *describe(const char *caller, const gt_named_tensor *tensors, int count) {
  if (!job_check(caller) || !names_check(caller, tensors, count))
    return NULL;
  const row heading = {{{"name"}, {"shape"}, {"dtype"}, {"layout"}, {"ZeRO"}, {"on a rank"}}};
  int widths[COLUMNS] = {0};
  for (int i = 0; i < count; i++) {
    const tensor *t = handle_resolve(caller, tensors[i].tensor);
    if (!t)
      return NULL;
    const row r = row_of(tensors[i].name, t);
    for (int c = 0; c < COLUMNS; c++)
      if (*r.cells[c].text)
        widths[c] = (int)max64(widths[c], max64((int64_t)strlen(r.cells[c].text),
                                                (int64_t)strlen(heading.cells[c].text)));
  }
  FILE *page = page_begin();
  gt_placement latest = NULL;
  for (int i = 0; i < count; i++) {
    const tensor *t = handle_peek(tensors[i].tensor);
    const row r = row_of(tensors[i].name, t);
    if (!latest)
      write_row(page, &heading, widths);
    if (t->value.layout.placement != latest)
      fprintf(page, "on %s:\n", placement_text(t->value.layout.placement).text);
    latest = t->value.layout.placement;
    write_row(page, &r, widths);
  }
  write_total(page, tensors, count);
  return page_end(page);
}

const char *gt_describe_plan(const gt_named_tensor *tensors, int count) {
  return describe("gt_describe_plan", tensors, count);
}

bool gt_show_plan(const gt_model *model) {
  if (!model_check("gt_show_plan", model))
    return false;
  int count = 0;
  gt_named_tensor *tensors = model_tensors(model, &count);
  const char *text = describe("gt_show_plan", tensors, count);
  free(tensors);
  if (text)
    gt_report("%s", text);
  return text != NULL;
}
