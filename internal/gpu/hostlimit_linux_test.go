package gpu

import (
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnderACapLargeAllocationsTakeTurns(t *testing.T) {
	var old syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_AS, &old))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: min(old.Cur, 1<<62), Max: old.Max}))
	t.Cleanup(func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_AS, &old)) })

	var (
		inside, done atomic.Int32
		all          sync.WaitGroup
	)
	for range 4 {
		all.Go(func() {
			assert.NoError(t, withHostRoom(8<<20, func() {
				assert.EqualValues(t, 1, inside.Add(1))
				time.Sleep(time.Millisecond)
				inside.Add(-1)
				done.Add(1)
			}))
		})
	}
	all.Wait()
	require.EqualValues(t, 4, done.Load())
}
