package program

import "github.com/ferrycomm/ferry/device"

// Threads is the size of the blocks that a Module launches.
const Threads = 256

// Module is an example's kernels, and the stream that they run on.
type Module struct {
	stream *device.Stream
	module *device.Module
}

// Load loads PTX on the GPU of s.
func Load(s *device.Stream, ptx string) (*Module, error) {
	module, err := s.Device().Load(ptx)
	if err != nil {
		return nil, err
	}
	return &Module{s, module}, nil
}

// Launch queues a kernel on at least n threads.
func (m *Module) Launch(name string, n int, args ...any) error {
	kernel, err := m.module.Kernel(name)
	if err != nil {
		return err
	}
	return kernel.Launch(m.stream, device.Linear(n, Threads), args...)
}

// Close unloads the kernels, once they have run.
func (m *Module) Close() error { return m.module.Close() }
