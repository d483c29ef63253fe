package gpu

import (
	"syscall"

	"github.com/ferrycomm/ferry/internal/fault"
)

// checkHostMemory turns a large allocation that the kernel would refuse into an
// error, by reserving it first: in the Go heap the refusal would end the process.
func checkHostMemory(bytes int) error {
	if bytes < 1<<28 {
		return nil
	}
	trial, err := syscall.Mmap(-1, 0, bytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return fault.New(fault.ErrNoMemory, "allocating %d bytes on the host: %w", bytes, err)
	}
	return syscall.Munmap(trial)
}
