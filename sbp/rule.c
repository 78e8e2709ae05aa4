#include "sbp/rule.h"

#include <inttypes.h>
#include <limits.h>

#define ELLIPSIS "..."
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* One operand's declaration: letters, an optional ellipsis, and more letters. */
typedef struct term {
  const char *leading, *trailing;
  int leading_count, trailing_count;
  bool has_ellipsis;
} term;

typedef struct factor_sizes {
  bool known[UCHAR_MAX + 1];
  int64_t size[UCHAR_MAX + 1];
  int ellipsis_dims;
} factor_sizes;

static term read_term(const char **text) {
  term t = {.leading = *text, .leading_count = (int)strspn(*text, LETTERS)};
  *text += t.leading_count;
  t.has_ellipsis = !strncmp(*text, ELLIPSIS, strlen(ELLIPSIS));
  *text += t.has_ellipsis ? strlen(ELLIPSIS) : 0;
  t.trailing = *text;
  t.trailing_count = (int)strspn(*text, LETTERS);
  *text += t.trailing_count;
  return t;
}

/* The dimensions of an ellipsis are factors 1, 2 and so on from the right, as broadcasting aligns.
 */
static void label_dims(rule_operand *operand, const term *t, int ellipsis_dims) {
  factor *next = operand->factors;
  for (int i = 0; i < t->leading_count; i++)
    *next++ = (factor)t->leading[i];
  for (int i = ellipsis_dims; i > 0; i--)
    *next++ = (factor)i;
  for (int i = 0; i < t->trailing_count; i++)
    *next++ = (factor)t->trailing[i];
}

static bool broadcasts(factor f) {
  return f <= GT_MAX_DIMS;
}

static bool read_input(rule_operand *in, int position, const term *t, factor_sizes *sizes,
                       label *problem) {
  int letters = t->leading_count + t->trailing_count;
  int spare = (int)in->shape.ndim - letters;
  if (spare < 0 || (spare > 0 && !t->has_ellipsis)) {
    label_append(problem, "input %d needs %s%d dimension%s", position + 1,
                 t->has_ellipsis ? "at least " : "", letters, letters == 1 ? "" : "s");
    return false;
  }
  label_dims(in, t, spare);
  sizes->ellipsis_dims = (int)max64(sizes->ellipsis_dims, spare);
  for (int d = 0; d < in->shape.ndim; d++) {
    factor f = in->factors[d];
    int64_t size = in->shape.dims[d];
    if (!sizes->known[f] || (broadcasts(f) && sizes->size[f] == 1))
      sizes->size[f] = size;
    sizes->known[f] = true;
    if (size != sizes->size[f] && !(broadcasts(f) && size == 1)) {
      label_append(problem, "sizes %" PRId64 " and %" PRId64 " %s", sizes->size[f], size,
                   broadcasts(f) ? "do not broadcast" : "must be equal");
      return false;
    }
  }
  return true;
}

static bool read_output(rule_operand *out, const term *t, const factor_sizes *sizes,
                        label *problem) {
  int spare = t->has_ellipsis ? sizes->ellipsis_dims : 0;
  out->shape.ndim = t->leading_count + spare + t->trailing_count;
  if (out->shape.ndim > GT_MAX_DIMS) {
    label_append(problem, "the result would have more than %d dimensions", GT_MAX_DIMS);
    return false;
  }
  label_dims(out, t, spare);
  for (int d = 0; d < out->shape.ndim; d++)
    out->shape.dims[d] = sizes->size[out->factors[d]];
  return true;
}

/* A broadcast dimension carries no factor, and nor does one that is kept whole. */
static void drop_factors(rule_operand *operand, const factor_sizes *sizes, const char *whole) {
  for (int d = 0; d < operand->shape.ndim; d++) {
    factor f = operand->factors[d];
    if (operand->shape.dims[d] != sizes->size[f] || (whole && strchr(whole, f)))
      operand->factors[d] = 0;
  }
}

bool rule_apply_factors(layout_rule *rule, const char *factors, const char *whole, label *problem) {
  factor_sizes sizes = {0};
  for (int i = 0;; i++) {
    term t = read_term(&factors);
    if (rule->in[i].dtype && !read_input(&rule->in[i], i, &t, &sizes, problem))
      return false;
    if (*factors++ != ',')
      break;
  }
  for (rule->output_count = 0; *factors++;) {
    term t = read_term(&factors);
    if (!read_output(&rule->out[rule->output_count], &t, &sizes, problem))
      return false;
    drop_factors(&rule->out[rule->output_count++], &sizes, whole);
  }
  for (int i = 0; i < rule->input_count; i++)
    drop_factors(&rule->in[i], &sizes, whole);
  return true;
}

void rule_apply_linear(layout_rule *rule, const char *groups) {
  memset(rule->linear, 0, sizeof rule->linear);
  for (unsigned *members = rule->linear; groups && *groups; groups++) {
    if (*groups == '|')
      members++;
    else
      *members |= 1U << (*groups - '0');
  }
}

static bool refuse(label *problem, const char *reason) {
  label_append(problem, "%s", reason);
  return false;
}

/* Reads a comma-separated list of terms, whose letters must be in `allowed` if that is given. */
static bool count_terms(const char **text, const char *allowed, size_t allowed_length, int *count,
                        label *problem) {
  for (*count = 1;; ++*count, ++*text) {
    const char *start = *text;
    term t = read_term(text);
    if (t.leading_count + t.trailing_count > GT_MAX_DIMS)
      return refuse(problem, "a tensor has at most 8 dimensions");
    for (const char *c = start; c < *text; c++) {
      if (*c != '.' && memchr(start, *c, (size_t)(c - start)))
        return refuse(problem, "a letter stands twice in one tensor");
      if (allowed && !memchr(allowed, *c, allowed_length))
        return refuse(problem, "an output has a factor that no input has");
    }
    if (**text != ',')
      return true;
  }
}

bool rule_check_syntax(const char *factors, const char *whole, const char *linear, int *inputs,
                       int *outputs, label *problem) {
  const char *text = factors;
  if (!count_terms(&text, NULL, 0, inputs, problem))
    return false;
  size_t input_length = (size_t)(text - factors);
  if (strncmp(text, "->", 2) != 0)
    return refuse(problem, "the factors must look like \"...mk,...kn->...mn\"");
  text += 2;
  if (!count_terms(&text, factors, input_length, outputs, problem))
    return false;
  if (*text)
    return refuse(problem, "the factors must look like \"...mk,...kn->...mn\"");
  if (*inputs > MOST_INPUTS || *outputs > MOST_OUTPUTS)
    return refuse(problem, "an op has at most 12 inputs and 4 outputs");
  for (; whole && *whole; whole++)
    if (!strchr(LETTERS, *whole) || !memchr(factors, *whole, input_length))
      return refuse(problem, "`whole` must hold only letters of the inputs");
  for (int groups = 1; linear && *linear; linear++) {
    groups += *linear == '|';
    if (groups > MOST_LINEAR_GROUPS ||
        (*linear != '|' && (*linear < '0' || *linear > '9' || *linear - '0' >= *inputs)))
      return refuse(problem, "`linear` must be up to 4 groups of input positions, as in \"02|12\"");
  }
  return true;
}

void operand_number_factors(rule_operand *operand) {
  for (int d = 0; d < operand->shape.ndim; d++)
    operand->factors[d] = (factor)(d + 1);
}
