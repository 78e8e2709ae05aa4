#include "ops/attention/layout.h"

#include "runtime/error.h"

enum { PACKED = -1, FIRST_LAYOUT = GT_BMHK, LAST_LAYOUT = GT_BM_H3K };

static const layout_form forms[] = {
    /* name, dimensions, row, token, head, parts, unfused */
    [GT_BMHK] = {"BMHK", 4, 0, 1, 2, 1, GT_BMHK},
    [GT_BHMK] = {"BHMK", 4, 0, 2, 1, 1, GT_BHMK},
    [GT_MBHK] = {"MBHK", 4, 1, 0, 2, 1, GT_MBHK},
    [GT_B_M_HK] = {"BM(HK)", 3, 0, 1, 2, 1, GT_B_M_HK},
    [GT_M_B_HK] = {"MB(HK)", 3, 1, 0, 2, 1, GT_M_B_HK},
    [GT_B_M_H2K] = {"BM(H2K)", 3, 0, 1, 2, 2, GT_B_M_HK},
    [GT_M_B_H2K] = {"MB(H2K)", 3, 1, 0, 2, 2, GT_M_B_HK},
    [GT_B_M_H3K] = {"BM(H3K)", 3, 0, 1, 2, 3, GT_B_M_HK},
    [GT_M_B_H3K] = {"MB(H3K)", 3, 1, 0, 2, 3, GT_M_B_HK},
    [GT_BM_H_K] = {"(BM)HK", 3, PACKED, 0, 1, 1, GT_BM_H_K},
    [GT_BM_HK] = {"(BM)(HK)", 2, PACKED, 0, 1, 1, GT_BM_HK},
    [GT_BM_H2K] = {"(BM)(H2K)", 2, PACKED, 0, 1, 2, GT_BM_HK},
    [GT_BM_H3K] = {"(BM)(H3K)", 2, PACKED, 0, 1, 3, GT_BM_HK},
};

const layout_form *layout_form_of(gt_attention_layout layout) {
  return (int)layout >= FIRST_LAYOUT && (int)layout <= LAST_LAYOUT ? &forms[layout] : NULL;
}

const char *gt_attention_layout_name(gt_attention_layout layout) {
  const layout_form *form = layout_form_of(layout);
  return form ? form->name : "invalid";
}

gt_attention_layout gt_attention_layout_parse(const char *name) {
  for (int layout = FIRST_LAYOUT; name && layout <= LAST_LAYOUT; layout++)
    if (!strcmp(name, forms[layout].name))
      return (gt_attention_layout)layout;
  gt_fail("gt_attention_layout_parse: there is no layout '%s'. Use one of %s", name ? name : "",
          forms_holding(ROLE_VALUE, -1).text);
  return GT_ATTENTION_LAYOUT_DEFAULT;
}

/* The role's index among the parts that are interleaved in each head. It is out of range if the
 * layout does not hold that role. */
static int part_of(const layout_form *form, attention_role role) {
  return form->parts == 1 ? 0 : (int)role - (ROLE_OUTPUT - form->parts);
}

bool form_holds(const layout_form *form, attention_role role) {
  return part_of(form, role) >= 0 && part_of(form, role) < form->parts;
}

label forms_holding(attention_role role, int64_t ndim) {
  label names = {""};
  for (int layout = FIRST_LAYOUT; layout <= LAST_LAYOUT; layout++)
    if (form_holds(&forms[layout], role) && (ndim < 0 || ndim == forms[layout].ndim))
      label_append(&names, "%s%s", names.text[0] ? ", " : "", forms[layout].name);
  return names;
}

int64_t form_rows(const layout_form *form, const gt_shape *shape) {
  return form_is_packed(form) ? 1 : shape->dims[form->row_dim];
}

int64_t form_heads(const layout_form *form, const gt_shape *shape, int64_t head_size) {
  int64_t size = shape->dims[form->head_dim];
  return form_merges_heads(form) ? size / form->parts / head_size : size;
}

int64_t form_head_size(const layout_form *form, const gt_shape *shape, int64_t heads) {
  int64_t size = shape->dims[form->ndim - 1];
  return form_merges_heads(form) ? size / form->parts / heads : size;
}

array form_view(const layout_form *form, attention_role role, const array *whole,
                int64_t head_size) {
  int64_t tokens = whole->shape.dims[form->token_dim];
  int64_t token_stride = whole->stride[form->token_dim];
  array view = {
      .data = whole->data,
      .dtype = whole->dtype,
      .device = whole->device,
      .shape = GT_SHAPE(form_rows(form, &whole->shape), tokens,
                        form_heads(form, &whole->shape, head_size), head_size),
      .stride = {
          form_is_packed(form) ? tokens * token_stride : whole->stride[form->row_dim], token_stride,
          form_merges_heads(form) ? form->parts * head_size : whole->stride[form->head_dim], 1}};
  if (array_count(whole) > 0)
    view.data =
        (char *)view.data + (size_t)(part_of(form, role) * head_size) * gt_dtype_size(whole->dtype);
  return view;
}
