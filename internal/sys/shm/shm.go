// Package shm shares host memory between the processes of one user on one node.
// A segment has no name in any file system, so a killed job leaves nothing behind.
package shm

import "sync/atomic"

// Name lets another process open a segment while its creator has it open.
type Name struct {
	Process, File, Bytes int64
	// Token proves that the opened file is the segment: across PID namespaces,
	// a process number can mean another process.
	Token [16]byte
}

// Segment is mapped memory, which starts zeroed and page-aligned.
type Segment struct {
	Data []byte
	Name Name

	close  func() error
	closed atomic.Bool
}

// Source is where segments come from. Tests replace it with one that refuses.
type Source interface {
	Create(size int) (*Segment, error)
	Open(name Name) (*Segment, error)
}

// System is the Source of the functions Create and Open.
type System struct{}

// Create implements Source.
func (System) Create(size int) (*Segment, error) { return Create(size) }

// Open implements Source.
func (System) Open(name Name) (*Segment, error) { return Open(name) }

// Close unmaps the segment. Its memory lives until every process has done so.
// Close can be repeated: by then the address and the file number may be another's.
func (s *Segment) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	return s.close()
}
