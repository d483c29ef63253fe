package inject

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/op"
)

// The items are too many for any buffer that the rank's pool may have idle.
func TestFetchingWithoutMemoryFails(t *testing.T) {
	const n = 1 << 16
	var full atomic.Bool
	machine := sim.New(1, *seed)
	machine.Inject(func(_ int, call string) error {
		if call == "Alloc" && full.Load() {
			return device.ErrNoMemory
		}
		return nil
	})
	d := machine.Process(0)
	defer gpu.Forget(d)
	config := launch.Config{Ranks: 1, Goroutines: true, Target: launch.CUDA, Driver: func(int) driver.Driver { return d }}
	require.NoError(t, launch.Run(t.Context(), config, func(ctx context.Context, c *group.Comm) error {
		s := &solver{ctx: ctx, c: (*comm.Comm)(c)}
		field := distributor.FetchPair(s.zeros(n), s.zeros(n), s.zeros(n), op.Sum)
		p, err := distributor.FromCounts(ctx, s.c, []int{n})
		if err != nil {
			return err
		}
		full.Store(true)
		assert.ErrorIs(t, distributor.DoAll(ctx, p, field), device.ErrNoMemory)
		_, err = distributor.BindAll(ctx, p, field)
		assert.ErrorIs(t, err, device.ErrNoMemory)
		full.Store(false)
		return distributor.DoAll(ctx, p, field)
	}))
}
