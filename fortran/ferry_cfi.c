/* Turns Fortran's array descriptors into Ferry's, for ferry.f90. Each compiler lays them out in its own way, so this file
 * must see that compiler's ISO_Fortran_binding.h. FERRY_CFI_HEADER may name it. */

#ifdef FERRY_CFI_HEADER
#include FERRY_CFI_HEADER
#else
#include <ISO_Fortran_binding.h>
#endif

#include <ferry.h>

static int type_of(const CFI_cdesc_t *x) {
  static const struct {
    CFI_type_t fortran;
    int ferry;
  } types[] = {
      {CFI_type_double, FERRY_FLOAT64}, {CFI_type_double_Complex, FERRY_COMPLEX128},
      {CFI_type_float, FERRY_FLOAT32},  {CFI_type_float_Complex, FERRY_COMPLEX64},
      {CFI_type_int32_t, FERRY_INT32},  {CFI_type_int, FERRY_INT32},
      {CFI_type_int64_t, FERRY_INT64},  {CFI_type_long, FERRY_INT64},
      {CFI_type_long_long, FERRY_INT64},
      {CFI_type_int16_t, FERRY_INT16},  {CFI_type_short, FERRY_INT16},
      {CFI_type_int8_t, FERRY_INT8},    {CFI_type_signed_char, FERRY_INT8},
      {CFI_type_Bool, FERRY_BOOL},
  };
  for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
    if (types[i].fortran == x->type) return types[i].ferry;
  }
  return FERRY_BYTE;
}

static void add_axis(ferry_array *a, int64_t extent, int64_t stride) {
  if (a->ndim < FERRY_MAX_AXES) { /* the library refuses more */
    a->shape[a->ndim] = extent;
    a->strides[a->ndim] = stride;
  }
  a->ndim++;
}

/* The axes are reversed, so that the fastest is last. */
ferry_array ferry_cfi_array(const CFI_cdesc_t *x) {
  ferry_array a = ferry_dense(x->base_addr, type_of(x), 0, NULL);
  for (int axis = x->rank - 1; axis >= 0; axis--) { /* gfortran gives an empty section such as x(5:1) a negative extent */
    add_axis(&a, x->dim[axis].extent < 0 ? 0 : x->dim[axis].extent, x->dim[axis].sm);
  }
  if (a.type == FERRY_BYTE) add_axis(&a, (int64_t)x->elem_len, 1);
  if (x->rank > 0 && x->dim[x->rank - 1].extent == -1) {
    a.refusal = "the array is of assumed size, or its last axis is a section such as (3:1), which looks the same: "
                "give all its bounds, with (n + 1:n) for none";
  }
  return a;
}

/* The type ferry_field of the module. */
typedef struct {
  ferry_array dst, src, fetched;
  ferry_plan on;
  int32_t op, narrow;
} field;

/* An optional argument that is absent is NULL. */
field ferry_cfi_field(const CFI_cdesc_t *dst, const CFI_cdesc_t *src, const int *op, const CFI_cdesc_t *fetched) {
  field f = {0};
  f.dst = ferry_cfi_array(dst);
  f.src = src ? ferry_cfi_array(src) : f.dst;
  if (fetched) f.fetched = ferry_cfi_array(fetched);
  f.op = op ? *op : FERRY_REPLACE;
  return f;
}
