//go:build !linux

package spin

import "runtime"

// Off Linux all ranks are goroutines of one process, so there is no other to give way to.
func yieldThread() {}

func yieldProcessor() { runtime.Gosched() }
