package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/shm"
)

// check returns the results by their status.
func check(t *testing.T, config Config) (map[string][]Result, error) {
	results := map[string][]Result{}
	err := Check(t.Context(), config, func(some []Result) error {
		for _, r := range some {
			results[r.Status] = append(results[r.Status], r)
		}
		return nil
	}, func() error { return nil })
	return results, err
}

func TestWhatIsOnOfferIsCheckedAndTheRestExplained(t *testing.T) {
	const apart = "4: the ranks are on different nodes"
	for name, c := range map[string]struct {
		cluster
		passed  int
		skipped map[string]string
	}{
		"everything": {cluster{ranks: 3, perNode: 3, gpus: 2, aware: true}, 8*13 + 6, nil},
		"two nodes": {cluster{ranks: 3, perNode: 2, gpus: 2}, 8*12 + 6, map[string]string{
			"direct/host": apart, "direct/pinned": apart, "direct/cuda": apart + ", and goroutine ranks have no MPI",
			"aware": "0: goroutine ranks have no MPI",
		}},
		"hidden GPUs": {cluster{ranks: 2, perNode: 2, gpus: 2, aware: true, hide: true, noIPC: true}, 8 * 13, map[string]string{
			"nccl": "0: the nccl route is forced, but rank 0 cannot reach rank 1: rank 0 has no NCCL (no such file)",
		}},
		"no GPU": {cluster{ranks: 2, perNode: 2, aware: true}, 8 * 4, map[string]string{
			"pinned": "0: no GPU: the driver sees none", "cuda": "0: no GPU: the driver sees none", "aware": "0: no GPU: the driver sees none",
			"nccl": "0: no GPU: the driver sees none",
		}},
		"one rank": {cluster{ranks: 1, perNode: 1, gpus: 1}, 8 * 3, map[string]string{
			"auto": "0: there is only one rank", "direct": "0: there is only one rank",
			"aware": "0: there is only one rank", "staged": "0: there is only one rank", "nccl": "0: there is only one rank",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			config, said := c.config(t)
			results, err := check(t, config)
			require.NoError(t, err, "%v %v", said.list(), results[Failed])
			assert.Len(t, results[OK], c.passed)
			assert.Len(t, results[Skipped], len(c.skipped))
			for _, r := range results[Skipped] {
				assert.Equal(t, c.skipped[r.Name()], fmt.Sprintf("%d: %s", r.Pairs, r.Reason), r.Name())
			}
		})
	}
}

type noSharing struct{}

func (noSharing) Create(int) (*shm.Segment, error)    { return nil, errors.ErrUnsupported }
func (noSharing) Open(shm.Name) (*shm.Segment, error) { return nil, errors.ErrUnsupported }

func TestPairsThatCanGoDirectAreCheckedBesideThoseThatCannot(t *testing.T) {
	config, said := cluster{ranks: 3, perNode: 3, gpus: 1}.config(t)
	drivers := config.Launch.Driver
	elsewhere, _ := cluster{ranks: 3, perNode: 3, gpus: 1}.config(t)
	config.Launch.Route = route.Direct
	config.Launch.Driver = func(process int) driver.Driver {
		if process == 2 { // its handles mean nothing to the others
			return elsewhere.Launch.Driver(process)
		}
		return drivers(process)
	}
	config.Launch.Shared = func(rank int) shm.Source {
		if rank == 2 {
			return noSharing{}
		}
		return shm.System{}
	}
	config.Launch.Copy = nil
	results, err := check(t, config)
	require.NoError(t, err, said.list())
	var skipped []string
	for _, r := range results[Skipped] {
		skipped = append(skipped, fmt.Sprint(r.Name(), " ", r.Pairs))
	}
	assert.Equal(t, []string{"direct/cuda 4", "direct/cuda/reduction/small 0", "direct/cuda/reduction/pipelined 0"},
		slices.DeleteFunc(skipped, func(s string) bool { return !strings.Contains(s, "cuda") }))
	assert.Contains(t, results[OK], Result{"direct", "cuda", "bound", "small", 40, 2, OK, ""})
}

func TestWrongDataFailsJustItsCases(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(copyTo func(bytes int), dst gpu.Addr, bytes int)
		want  []string
	}{
		"host data has a wrong bit": {func(copyTo func(int), dst gpu.Addr, bytes int) {
			copyTo(bytes)
			if dst.Host != nil {
				dst.Bytes(bytes)[bytes-1] ^= 1
			}
		}, []string{"staged/host", "staged/pinned", "staged/cuda"}},
		"device data is cut short": {func(copyTo func(int), dst gpu.Addr, bytes int) {
			if dst.Host == nil {
				bytes--
			}
			copyTo(bytes)
		}, []string{"aware/cuda"}},
	} {
		t.Run(name, func(t *testing.T) {
			config, said := cluster{ranks: 2, perNode: 2, gpus: 1, aware: true}.config(t)
			honest := config.Launch.Copy
			config.Launch.Route = route.Staged
			if strings.HasPrefix(c.want[0], "aware") {
				config.Launch.Route = route.Default
			}
			config.Launch.Limits.Inline = 1024 // what the ranks tell each other stays intact
			config.Launch.Limits.DeviceSlot = 512
			config.Launch.Copy = func(dst, src gpu.Addr, bytes int) {
				c.spoil(func(bytes int) { honest(dst, src, bytes) }, dst, bytes)
			}
			results, err := check(t, config)
			require.ErrorIs(t, err, ErrFailed)
			assert.Empty(t, said.list())
			var failed []string
			for _, r := range results[Failed] {
				failed = append(failed, r.Name())
				assert.Contains(t, c.want, r.Route+"/"+r.Memory)
				assert.Regexp(t, `word \d+ (from rank \d to|of the sum on) rank \d is 0x\w+, but should be 0x`, r.Reason)
			}
			for _, stretch := range c.want {
				for _, o := range operations {
					assert.Contains(t, failed, stretch+"/"+o.name+"/pipelined")
				}
			}
		})
	}
}

func TestANamedRouteMustBeOnOffer(t *testing.T) {
	config, said := cluster{ranks: 2, perNode: 1}.config(t)
	config.Launch.Route = route.Direct
	_, err := check(t, config)
	require.ErrorIs(t, err, ErrFailed)
	assert.Equal(t, []string{"the direct route is not on offer"}, said.list())
}

func TestAHangEndsTheCheck(t *testing.T) {
	config, said := cluster{ranks: 2, perNode: 2}.config(t)
	config.Timeout, config.Launch.Route = 50*time.Millisecond, route.Staged
	config.Launch.Driver = func(int) driver.Driver { select {} } // a call that no context ends
	_, err := check(t, config)
	require.ErrorIs(t, err, ErrFailed)
	require.Len(t, said.list(), 1)
	assert.Contains(t, said.list()[0], "stuck for more than 50ms")
}
