package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/gpu/sim"
	"github.com/ferrycomm/ferry/internal/launch"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/transport"
)

// cluster is simulated nodes, whose ranks pretend to be processes.
type cluster struct {
	ranks, perNode, gpus int
	aware                bool
	// hide shows each rank only its own GPU, and noIPC makes every mapping fail, and takes NCCL away.
	hide, noIPC bool
}

// listed gives a simulated driver a list of GPUs.
type listed struct {
	driver.Driver
	node     int
	ordinals []int
}

func (l *listed) Count() (int, error) { return len(l.ordinals), nil }

func (l *listed) Describe() (driver.Inventory, error) {
	all := driver.Inventory{Version: "535.104.05", CUDA: "12.2"}
	for _, n := range l.ordinals {
		all.GPUs = append(all.GPUs, driver.GPU{UUID: fmt.Sprintf("uuid-%d-%d", l.node, n), Name: "Simulator", Capability: "9.0", Bytes: 80 << 30})
	}
	return all, nil
}

// complaints is what Config.Complain was given.
type complaints struct {
	sync.Mutex
	all []string
}

func (c *complaints) add(err error) {
	c.Lock()
	defer c.Unlock()
	c.all = append(c.all, err.Error())
}

func (c *complaints) list() []string {
	c.Lock()
	defer c.Unlock()
	return slices.Clone(c.all)
}

func (k cluster) config(t *testing.T) (Config, *complaints) {
	t.Setenv("FERRY_ROUTE", "")
	machine, drivers := sim.New(k.gpus, 1), make([]driver.Driver, k.ranks)
	for rank := range drivers {
		d := &listed{Driver: machine.Process(rank), node: rank / k.perNode}
		for n := range k.gpus {
			if !k.hide || n == rank%k.perNode%k.gpus {
				d.ordinals = append(d.ordinals, n)
			}
		}
		drivers[rank] = d
	}
	machine.Inject(func(_ int, call string) error {
		if k.noIPC && call == "Import" {
			return fmt.Errorf("invalid argument")
		}
		return nil
	})
	t.Cleanup(func() {
		for _, d := range drivers {
			gpu.Forget(d)
		}
		assert.NoError(t, machine.Fault())
	})
	said := new(complaints)
	return Config{Timeout: time.Minute, Complain: said.add, Launch: launch.Config{
		Ranks: k.ranks, Goroutines: true, Target: launch.AutoTarget,
		Limits: &route.Limits{Inline: 48, HostSlot: 64, DeviceSlot: 128, StagedChunk: 80, AwareChunk: 112, Bulk: 400, Tags: 4, SmallReduction: 64},
		Driver: func(process int) driver.Driver { return drivers[process] },
		NCCL: func(_ int, d driver.Driver) (driver.NCCL, error) {
			if k.noIPC {
				return nil, errors.New("no such file")
			}
			return sim.NCCL(d.(*listed).Driver), nil
		},
		Copy: func(dst, src gpu.Addr, bytes int) { machine.Transfer(dst.Host, src.Host, dst.Dev, src.Dev, bytes) },
		Place: func(rank int, _ transport.Place) transport.Place {
			return transport.Place{Node: int32(rank / k.perNode), Process: int32(rank), Aware: k.aware}
		},
	}}, said
}
