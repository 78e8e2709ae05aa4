/* The table of bindings.c, which is generated, and how call.c uses it. */
#ifndef PYTHON_CORE_BINDING_H
#define PYTHON_CORE_BINDING_H

#include "python/core/core.h"

/* What a C value is in Python. */
typedef enum value_kind {
  NOTHING,
  TENSOR, /* a Tensor, None for GT_NONE, or a number for a constant */
  INTEGER,
  FLAG,
  REAL,
  TEXT,          /* a str, or bytes for a path */
  ADDRESS,       /* an int */
  SHAPE,         /* a sequence of ints, one int, or None for the empty list */
  LAYOUT,        /* a tuple of a placement's address and its SBPs */
  OBJECT,        /* borrowed as an argument, and owned as a result */
  TENSORS,       /* any iterable of tensors */
  NAMED_TENSORS, /* any iterable of pairs of a name and a tensor */
} value_kind;

typedef union value {
  gt_tensor tensor;
  int64_t integer;
  double real;
  const char *text;
  void *address;
  gt_shape shape;
  gt_layout layout;
  PyObject *object;
  struct {
    void *items;
    int count;
    PyObject *owner; /* keeps the tensors and their names alive during the call */
  } list;
} value;

typedef struct argument {
  const char *name;
  value_kind kind;
} argument;

enum { MOST_ARGUMENTS = 32, MOST_RESULTS = 6 };

typedef struct binding {
  PyMethodDef method;
  void (*call)(const value *in, value *out);
  const char *c_name;
  int positional; /* the arguments after these are options, which are given by keyword */
  value_kind results[MOST_RESULTS]; /* several make a tuple */
  const argument *arguments;        /* they end with one that has no name */
} binding;

/* `index` says which of `bindings` to call. */
PyObject *binding_call(PyObject *index, PyObject *const *objects, Py_ssize_t count,
                       PyObject *keywords);

#define CALL(name)                                                                                 \
  static void call_##name(__attribute__((unused)) const value *in,                                 \
                          __attribute__((unused)) value *out)
#define BOUND(name)                                                                                \
  {#name, (PyCFunction)(void (*)(void))binding_call, METH_FASTCALL | METH_KEYWORDS}, call_##name
#define ARGUMENTS(...) ((const argument[]){__VA_ARGS__, {0}})

typedef struct python_name {
  const char *in_c, *in_python;
} python_name;

/* Each ends with an entry that has no name. */
extern binding bindings[];
extern const python_name python_names[];

/* What Python calls a function or a constant of the C API, or NULL. */
const char *python_name_of(const char *c_name);

#endif
