// Package nccl binds NCCL at run time, as a driver.NCCL.
package nccl

// Variable names the library's file, in place of the process's own copy or the loader's.
const Variable = "FERRY_NCCL_LIB"
