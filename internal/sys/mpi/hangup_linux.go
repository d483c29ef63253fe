package mpi

import "golang.org/x/sys/unix"

// hungUp reports whether a descriptor, or the other end of its socket, is closed.
func hungUp(fd int) bool {
	polled := []unix.PollFd{{Fd: int32(fd)}}
	_, _ = unix.Poll(polled, 0) // a failure leaves no event
	return polled[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0
}
