package shm

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Create makes a segment.
func Create(size int) (*Segment, error) {
	fd, err := unix.MemfdCreate("ferry", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	name := Name{Process: int64(os.Getpid()), File: int64(fd), Bytes: int64(size)}
	_, _ = rand.Read(name.Token[:]) // it never fails
	err = unix.Fchmod(fd, 0o600)
	if err == nil {
		_, err = unix.Pwrite(fd, name.Token[:], name.Bytes) // which also sets the length
	}
	var data []byte
	if err == nil {
		data, err = mapFile(fd, size)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("making shared memory: %w", err), unix.Close(fd))
	}
	return &Segment{Data: data, Name: name, close: func() error { return errors.Join(unix.Munmap(data), unix.Close(fd)) }}, nil
}

// Open maps another process's segment.
func Open(name Name) (*Segment, error) {
	path := string(name.appendPath(nil))
	foreign := fmt.Errorf("%s is not the peer's shared memory", path)
	if target, err := os.Readlink(path); err != nil {
		return nil, err
	} else if !strings.HasPrefix(target, "/memfd:ferry") {
		return nil, foreign // merely opening a stranger's device or pipe could disturb it
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // nothing was written through it
	token := make([]byte, len(name.Token))
	if _, err := file.ReadAt(token, name.Bytes); err != nil || !bytes.Equal(token, name.Token[:]) {
		return nil, foreign
	}
	data, err := mapFile(int(file.Fd()), int(name.Bytes))
	if err != nil {
		return nil, fmt.Errorf("mapping shared memory: %w", err)
	}
	return &Segment{Data: data, Name: name, close: func() error { return unix.Munmap(data) }}, nil
}

func mapFile(fd, size int) ([]byte, error) {
	return unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// Orphaned reports whether the process that made the segment has ended, or closed it. Heartbeats ask
// that during a solver's loop, so it makes the system call itself: the library's would allocate.
func (s *Segment) Orphaned() bool {
	var target byte
	path := append(s.Name.appendPath(make([]byte, 0, 64)), 0)
	_, _, errno := unix.Syscall6(unix.SYS_READLINKAT, 0, uintptr(unsafe.Pointer(&path[0])), uintptr(unsafe.Pointer(&target)), 1, 0, 0)
	return errno == unix.ENOENT
}

// appendPath appends the path of the maker's descriptor.
func (n Name) appendPath(b []byte) []byte {
	b = strconv.AppendInt(append(b, "/proc/"...), n.Process, 10)
	return strconv.AppendInt(append(b, "/fd/"...), n.File, 10)
}
