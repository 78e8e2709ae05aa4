/* The base of gestalt.Tensor: a handle, and the operators, which run no Python code. */
#include "python/core/glue.h"

PyTypeObject *tensor_base, *tensor_class;

PyObject *tensor_wrap(gt_tensor handle) {
  if (gt_is_null(handle))
    return raised() ? NULL : Py_NewRef(Py_None);
  PyObject *object = raised() ? NULL : PyType_GenericAlloc(tensor_class, 0);
  if (object) /* A captured step runs in a scope, which must not own what Python does. */
    ((tensor_object *)object)->handle = gt_retain(handle);
  else
    gt_release(handle);
  return object;
}

static void destroy(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  if (!job_has_ended)
    gt_release(((tensor_object *)self)->handle);
  (PyType_IS_GC(type) ? PyObject_GC_Del : PyObject_Free)(self);
  Py_DECREF(type);
  if (!job_has_ended && !gt_error())
    drop_released();
}

bool operand_read(PyObject *object, gt_tensor *handle) {
  if (Py_IS_TYPE(object, tensor_class) || PyObject_TypeCheck(object, tensor_base)) {
    *handle = ((tensor_object *)object)->handle;
    return true;
  }
  if (!PyNumber_Check(object) || PySequence_Check(object))
    return false;
  *handle = PyIndex_Check(object) ? gt_integer(PyLong_AsLongLong(object))
                                  : gt_scalar(PyFloat_AsDouble(object));
  return !PyErr_Occurred();
}

/* A C constant is at least an integer, but True beside a bool tensor must leave that bool. */
static bool stays_bool(PyObject *number, PyObject *other, gt_tensor *constant) {
  if (!PyBool_Check(number) || !PyObject_TypeCheck(other, tensor_base))
    return false;
  gt_tensor beside = ((tensor_object *)other)->handle;
  if (gt_dtype_of(beside) != GT_BOOL)
    return false;
  *constant = gt_full(GT_SCALAR, number == Py_True, GT_BOOL,
                      gt_layout_broadcast(gt_layout_of(beside).placement));
  return true;
}

static PyObject *apply(gt_tensor (*op)(gt_tensor, gt_tensor), PyObject *left, PyObject *right) {
  gt_tensor a;
  gt_tensor b;
  if (!thread_may_call() || !operand_read(left, &a) || !operand_read(right, &b))
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_NotImplemented);
  gt_tensor made = stays_bool(left, right, &a) ? a : stays_bool(right, left, &b) ? b : GT_NONE;
  gt_tensor result = op(a, b);
  gt_release(made);
  return tensor_wrap(result);
}

#define OPERATOR(name)                                                                             \
  static PyObject *name##_slot(PyObject *left, PyObject *right) {                                  \
    return apply(gt_##name, left, right);                                                          \
  }
OPERATOR(add)
OPERATOR(sub)
OPERATOR(mul)
OPERATOR(div)
OPERATOR(matmul)
OPERATOR(floor_divide)
OPERATOR(remainder)

/* Python's own operators on bits raise a TypeError for a float, and so do these. */
static bool has_bits(PyObject *operand) {
  gt_dtype dtype = PyFloat_Check(operand) ? GT_F64 : GT_I64;
  if (PyObject_TypeCheck(operand, tensor_base) && thread_may_call())
    dtype = gt_dtype_of(((tensor_object *)operand)->handle);
  if (dtype == GT_F16 || dtype == GT_BF16 || dtype == GT_F32 || dtype == GT_F64)
    PyErr_SetString(PyExc_TypeError, "&, |, ^, ~, << and >> take integers or bool, not floats");
  return !PyErr_Occurred();
}

#define BIT_OPERATOR(name)                                                                         \
  static PyObject *name##_slot(PyObject *left, PyObject *right) {                                  \
    return has_bits(left) && has_bits(right) ? apply(gt_##name, left, right) : NULL;               \
  }
BIT_OPERATOR(bitwise_and)
BIT_OPERATOR(bitwise_or)
BIT_OPERATOR(bitwise_xor)
BIT_OPERATOR(bitwise_left_shift)
BIT_OPERATOR(bitwise_right_shift)

static PyObject *invert(PyObject *self) {
  return has_bits(self) ? tensor_wrap(gt_bitwise_not(((tensor_object *)self)->handle)) : NULL;
}

static PyObject *power(PyObject *base, PyObject *exponent, PyObject *modulus) {
  return modulus == Py_None ? apply(gt_pow, base, exponent) : Py_NewRef(Py_NotImplemented);
}

static PyObject *compare(PyObject *left, PyObject *right, int relation) {
  static gt_tensor (*const OPS[])(gt_tensor,
                                  gt_tensor) = {[Py_LT] = gt_lt, [Py_LE] = gt_le, [Py_EQ] = gt_eq,
                                                [Py_NE] = gt_ne, [Py_GT] = gt_gt, [Py_GE] = gt_ge};
  return apply(OPS[relation], left, right);
}

/* By identity, since == is elementwise. */
static Py_hash_t hash(PyObject *self) {
  return (Py_hash_t)((uintptr_t)self / sizeof(tensor_object));
}

#define SLOT(name, function)                                                                       \
  { Py_##name, __extension__(void *)(function) }

PyTypeObject *tensor_base_create(void) {
  PyType_Slot slots[] = {SLOT(tp_dealloc, destroy),
                         SLOT(tp_hash, hash),
                         SLOT(tp_richcompare, compare),
                         SLOT(nb_add, add_slot),
                         SLOT(nb_subtract, sub_slot),
                         SLOT(nb_multiply, mul_slot),
                         SLOT(nb_true_divide, div_slot),
                         SLOT(nb_matrix_multiply, matmul_slot),
                         SLOT(nb_power, power),
                         SLOT(nb_invert, invert),
                         SLOT(nb_floor_divide, floor_divide_slot),
                         SLOT(nb_remainder, remainder_slot),
                         SLOT(nb_and, bitwise_and_slot),
                         SLOT(nb_or, bitwise_or_slot),
                         SLOT(nb_xor, bitwise_xor_slot),
                         SLOT(nb_lshift, bitwise_left_shift_slot),
                         SLOT(nb_rshift, bitwise_right_shift_slot),
                         {Py_tp_methods, pickling_methods},
                         {0}};
  PyType_Spec spec = {"gestalt._core.TensorBase", sizeof(tensor_object), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  return (PyTypeObject *)PyType_FromSpec(&spec);
}

void glue_adopt_class(PyObject *tensor_type) {
  if (PyType_Check(tensor_type) && PyType_IsSubtype((PyTypeObject *)tensor_type, tensor_base))
    tensor_class = (PyTypeObject *)Py_NewRef(tensor_type);
  else
    PyErr_Format(PyExc_TypeError, "%R is not a subclass of TensorBase", tensor_type);
}

void glue_swap(PyObject *first, PyObject *second) {
  if (!PyObject_TypeCheck(first, tensor_base) || !PyObject_TypeCheck(second, tensor_base)) {
    PyErr_SetString(PyExc_TypeError, "only tensors can be swapped");
    return;
  }
  gt_tensor kept = ((tensor_object *)first)->handle;
  ((tensor_object *)first)->handle = ((tensor_object *)second)->handle;
  ((tensor_object *)second)->handle = kept;
}
