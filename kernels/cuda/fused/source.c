/* Writes a form's kernel, as one call of tile.cuh for each instruction. */
#include "kernels/cuda/fused/form.h"

#include "runtime/error.h"

#include <stdio.h>

static const char *const FUNCTIONS[] = {
#define MAP_FUNCTION(NAME, ...) [MAP_##NAME] = "MAP_" #NAME,
#include "kernels/map_table.def"
};
static const char *const MOTIONS[] = {[MOVE_WHOLE] = "MOVE_WHOLE",
                                      [MOVE_APART] = "MOVE_APART",
                                      [MOVE_REPEATED] = "MOVE_REPEATED",
                                      [MOVE_FOR_ROW] = "MOVE_FOR_ROW"};

static const char *type(int dtype) {
  return dtype_traits_of((gt_dtype)dtype)->name;
}

static void write_constant(FILE *out, const fused_form *form, int slot, int dtype) {
  if (form->literals[slot])
    fprintf(out, "%s(%d)", type(dtype), form->literals[slot]);
  else
    fprintf(out, "problem.constants[%d].%s", slot, type(dtype));
}

/* Value i is named vi. Test i is named ti+1, so that t0 can stand for FUSED_NONE. */
static void write_instruction(FILE *out, const fused_form *form, int i) {
  const fused_instruction *what = &form->instructions[i];
  const int16_t *in = what->in;
  if (what->kind != FUSED_STORE && what->kind != FUSED_COLUMN_SUM && what->kind != FUSED_MAXIMUM)
    fprintf(out, "const auto v%d = ", i);
  switch ((fused_kind)what->kind) {
  case FUSED_LOAD:
    fprintf(out, "at.load<%s, %s>(%d, t%d", type(what->dtype), MOTIONS[form->motions[what->slot]],
            what->slot, what->guard + 1);
    break;
  case FUSED_CONSTANT:
    fputs("at.repeat(", out);
    write_constant(out, form, what->slot, what->dtype);
    break;
  case FUSED_MAP:
    fprintf(out, "at.map<%s, %s, %s>(v%d, v%d, v%d", FUNCTIONS[what->function], type(what->compute),
            type(what->dtype), in[0], in[in[1] == FUSED_NONE ? 0 : 1],
            in[in[2] == FUSED_NONE ? 0 : 2]);
    break;
  case FUSED_CHOOSE:
    fprintf(out, "at.choose(t%d, v%d, v%d", what->slot + 1, in[0], in[1]);
    break;
  case FUSED_ROW_SUM:
    fprintf(out, "at.sum_row<%s, %s>(v%d, ", type(what->compute), type(what->dtype), in[0]);
    write_constant(out, form, what->slot, what->compute);
    break;
  case FUSED_COLUMN_SUM:
    fprintf(out, "at.add_to(sums%d, v%d", i, in[0]);
    break;
  case FUSED_MAXIMUM:
    fprintf(out, "at.raise_maximum(%d, v%d", what->slot, in[0]);
    break;
  case FUSED_STORE:
    fprintf(out, "at.store<%s>(%d, v%d", MOTIONS[form->motions[what->slot]], what->slot, in[0]);
    break;
  }
  fputs(");\n", out);
}

/* Every load starts before anything waits for one. The stores are last in a program already. */
static void write_body(FILE *out, const fused_form *form) {
  fputs("const share at(problem, group);\nconst auto t0 = at.always();\n", out);
  for (int t = 0; t < form->test_count; t++)
    fprintf(out, "const auto t%d = at.test(%d, t%d);\n", t + 1, t, form->parents[t] + 1);
  for (int loads = 1; loads >= 0; loads--)
    for (int i = 0; i < form->instruction_count; i++)
      if ((form->instructions[i].kind == FUSED_LOAD) == loads)
        write_instruction(out, form, i);
}

char *form_source(const fused_form *form) {
  char *text = NULL;
  size_t length = 0;
  FILE *out = open_memstream(&text, &length);
  if (!out)
    fatal("out of memory for a kernel's source");
  fprintf(out,
          "extern \"C\" __global__ void __launch_bounds__(%d)\n"
          "fused(const __grid_constant__ fused_problem problem) {\n"
          "using share = tile<%d, %d, %d, %d>;\n"
          "#if __CUDA_ARCH__ >= 900\n"
          "asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n"
          "#endif\n"
          "uint32_t group = blockIdx.x;\n",
          form->most_threads, form->width, form->count, form->dims, form->row_dims);
  for (int i = 0; i < form->instruction_count; i++)
    if (form->instructions[i].kind == FUSED_COLUMN_SUM)
      fprintf(out, "share::column_sums sums%d = {};\n", i);
  fputs(form_column_sums(form) ? "for (; group * blockDim.y < problem.rows; group += gridDim.x) {\n"
                               : "{\n",
        out);
  write_body(out, form);
  fputs("}\n", out);
  for (int i = 0; i < form->instruction_count; i++)
    if (form->instructions[i].kind == FUSED_COLUMN_SUM)
      fprintf(out, "share::store_sums(problem, %d, sums%d);\n", form->instructions[i].slot, i);
  fputs("}\n", out);
  fclose(out);
  return text;
}
