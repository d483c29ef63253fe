//go:build !linux

package gpu

import "github.com/ferrycomm/ferry/internal/fault"

// withHostRoom calls allocate, unless no machine has so many bytes.
func withHostRoom(bytes int, allocate func()) error {
	if bytes >= 1<<44 {
		return fault.New(fault.ErrNoMemory, "allocating %d bytes on the host: out of memory", bytes)
	}
	allocate()
	return nil
}
