// Package shm shares host memory between the processes of one user on one node.
// A segment has no name in any file system, so a killed job leaves nothing behind.
package shm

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

	close func() error
}

// Close unmaps the segment. Its memory lives until every process has done so.
func (s *Segment) Close() error { return s.close() }
