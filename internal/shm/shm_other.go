//go:build !linux

package shm

import (
	"crypto/rand"
	"errors"
	"sync"
)

// Off Linux all ranks are in one process, where the Go heap is shared already.
var segments sync.Map // Name to []byte

// Create makes a segment.
func Create(size int) (*Segment, error) {
	name, data := Name{Bytes: int64(size)}, make([]byte, size)
	_, _ = rand.Read(name.Token[:]) // it never fails
	segments.Store(name, data)
	return &Segment{data, name, func() error { segments.Delete(name); return nil }}, nil
}

// Open finds a segment of this process.
func Open(name Name) (*Segment, error) {
	data, ok := segments.Load(name)
	if !ok {
		return nil, errors.New("shared memory between processes needs Linux")
	}
	return &Segment{data.([]byte), name, func() error { return nil }}, nil
}
