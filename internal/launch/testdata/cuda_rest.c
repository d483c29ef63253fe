// The functions that cuda.c leaves out succeed, and do nothing.
#include "api.h"

#define NOTHING(name, ...) __attribute__((weak)) int name(void) { return 0; }
FERRY_CUDA_REQUIRED(NOTHING)
