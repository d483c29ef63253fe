// The types of the parameters of Go's functions, for which cgo has no const.

#ifndef FERRY_TWINS_H
#define FERRY_TWINS_H

#include "thread.h"

typedef const char const_char;
typedef const int64_t const_int64;
typedef const ferry_array const_array;
typedef const ferry_block const_block;
typedef const ferry_field const_field;
typedef const ferry_halo const_halo;
typedef const ferry_options const_options;
typedef const ferry_plan_options const_plan_options;

#endif
