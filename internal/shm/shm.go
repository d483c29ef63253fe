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

// Close unmaps the segment. Its memory lives until every process has done so.
// Close can be repeated: by then the address and the file number may be another's.
func (s *Segment) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	return s.close()
}
