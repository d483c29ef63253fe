package tasks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/distributor"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

func TestEachDriverCallFailsInTurn(t *testing.T) {
	for _, s := range []topology{nodes, oneGPU, oneContext, topologies[0], topologies[2]} {
		for _, phase := range []string{"make", "run"} {
			t.Run(s.name+"-"+phase, func(t *testing.T) {
				for at, hit := int32(1), true; hit && at < 150; at++ {
					hit = false
					t.Run(fmt.Sprint(at), func(t *testing.T) {
						machine, config := s.cluster(t, 2)
						var calls atomic.Int32
						var name atomic.Value
						// After a failed call Ferry waits for the whole context, which would void the other rank's capture. So ranks capture together.
						var before, after sync.WaitGroup
						before.Add(2)
						after.Add(2)
						arm := func() {
							machine.Inject(func(process int, call string) error {
								if process != 0 || slices.Contains([]string{"Free", "FreePinned", "DestroyEvent", "DestroyStream", "DestroyGraph", "Unregister", "EndCapture"}, call) || calls.Add(1) != at {
									return nil
								}
								name.Store(call)
								return errors.New("injected")
							})
						}
						err := ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
							x, y := vector(t, c, long, 1), vector(t, c, long, 0)
							plan := ranktest.Owned(distributor.FromSends(ctx, c, slices.Repeat([]int{1 - c.Rank()}, long)))(t)
							ctx = within(ctx, t, time.Minute)
							ready, captured := sync.OnceFunc(before.Done), sync.OnceFunc(after.Done)
							if c.Rank() == 0 && phase == "make" {
								arm()
							}
							task, err := distributor.NewTask(ctx, plan, distributor.Pair(y, x, op.Sum))
							if c.Rank() == 0 {
								machine.Inject(nil)
							}
							if err == nil {
								if c.Rank() == 0 && phase == "run" {
									arm()
								}
								steps := func(ctx context.Context) error {
									err := task.Enqueue(ctx)
									if err == nil {
										err = task.EnqueueStart(ctx)
									}
									if err == nil {
										err = task.EnqueueWait(ctx)
									}
									return err
								}
								err = steps(ctx)
								ready()
								if err == nil {
									before.Wait()
									g, failure := c.Stream().Capture(ctx, steps)
									err = failure
									captured()
									after.Wait()
									if err == nil {
										err = g.Launch(ctx)
									}
									_ = g.Close()
								}
								captured()
								if c.Rank() == 0 {
									machine.Inject(nil)
								}
								_ = task.Close()
								got, failure := buffers.Download(ctx, c.Stream(), y)
								if err == nil && failure == nil {
									assert.EqualValues(t, 4, got[0], "%v", name.Load())
								}
							}
							ready()
							captured()
							assert.NoError(t, ctx.Err(), "%v", name.Load())
							_ = c.Barrier(ctx)
						})
						assert.NoError(t, err, "%v", name.Load())
						hit = name.Load() != nil
					})
				}
			})
		}
	}
}

func TestAContextEndsAtSomePointOfTheMaking(t *testing.T) {
	for _, s := range []topology{nodes, oneGPU, oneContext, topologies[1], topologies[3]} {
		t.Run(s.name, func(t *testing.T) {
			for at := range 6 {
				_, config := s.cluster(t, 3)
				limits := route.DefaultLimits
				limits.Heartbeat, config.Limits = 2*time.Millisecond, &limits
				require.NoError(t, ranktest.Simulate(t, config, func(ctx context.Context, t testing.TB, c *comm.Comm) {
					sumTask(ctx, t, c, 1) // its proxy runs
					x := vector(t, c, 4, 1)
					ctx = within(ctx, t, time.Minute)
					making := ctx
					if c.Rank() == at%3 {
						making = within(ctx, t, time.Duration(at*at)*200*time.Microsecond)
					}
					task, err := comm.AllreduceTask(making, c, x, x, op.Sum)
					if err == nil && task.Enqueue(ctx) == nil {
						if got, err := buffers.Download(ctx, c.Stream(), x); err == nil {
							assert.EqualValues(t, 3, got[0])
						}
					}
					_ = task.Close()
					_ = c.Barrier(ctx)
					assert.NoError(t, ctx.Err())
				}))
			}
		})
	}
}

func TestAKernelFaultsBeforeARound(t *testing.T) {
	ranktest.SkipUnderLauncher(t)
	process := sim.New(1, 1).Process(0)
	config := launch.Config{Ranks: 2, Target: launch.CUDA, Route: route.Staged, Driver: func(int) driver.Driver { return process }}
	done := make(chan error, 1)
	go func() {
		done <- launch.Run(t.Context(), config, func(ctx context.Context, world *group.Comm) error {
			c := (*comm.Comm)(world)
			x := testkit.Must(buffers.New[int64](c.Stream(), 1))(t)
			fill := testkit.Must(testkit.Must(c.Stream().Device().Load(testkit.PTX))(t).Kernel("test_fill"))(t)
			task := testkit.Must(comm.AllreduceTask(ctx, c, x, x, op.Sum))(t)
			g := testkit.Must(c.Stream().Capture(ctx, func(ctx context.Context) error {
				for range 50 { // so that the fault comes after Launch has returned
					_ = task.Enqueue(ctx)
				}
				return errors.Join(fill.Launch(c.Stream(), device.Linear(1<<20, 256), x, 1<<20, 1), task.Enqueue(ctx)) // out of bounds
			}))(t)
			err := errors.Join(g.Launch(ctx), c.Stream().Sync(ctx))
			return err
		})
	}()
	select {
	case err := <-done:
		require.Error(t, err)
	case <-time.After(time.Minute):
		t.Fatal("both ranks have returned their error, but Run does not end")
	}
}
