package launch

import (
	"fmt"
	"os"
	"sync"

	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

// gpusSeen returns how many GPUs a rank could have picked from.
func gpusSeen(ctx *gpu.Context) int32 {
	if ctx == nil {
		return 0
	}
	count, _ := ctx.Driver.Count() // zero after an error
	return int32(count)
}

// idleGPU describes the first machine on which ranks share a GPU, though one of them sees more than all of them use.
func (all roster) idleGPU() (warning string, found bool) {
	type use struct {
		users map[uint32]int // the first rank on each GPU
		seen  int
		pair  []int
	}
	uses := make([]use, len(all.places))
	for rank, p := range all.places {
		if p.GPU == 0 {
			continue
		}
		u := &uses[all.machines[rank]]
		if u.users == nil {
			u.users = map[uint32]int{}
		}
		u.seen = max(u.seen, int(all.gpusSeen[rank]))
		if first, taken := u.users[p.GPU]; !taken {
			u.users[p.GPU] = rank
		} else if u.pair == nil {
			u.pair = []int{first, rank}
		}
	}
	for _, u := range uses {
		if u.pair != nil && len(u.users) < u.seen {
			return fmt.Sprintf("ranks share a GPU while another is idle: ranks %d and %d have the same, and their node's ranks use %d of %d; "+
				"give each its own by Options.Stream", u.pair[0], u.pair[1], len(u.users), u.seen), true
		}
	}
	return "", false
}

var warned sync.Once

// warnOfIdleGPU has the first rank say that, once. A part of MPI's world cannot tell what the rest uses.
func (all roster) warnOfIdleGPU(c *Config, lib *mpi.Library) {
	if all.rank != 0 || c.Driver != nil {
		return
	}
	if size, err := lib.World().Size(); err != nil || size != len(all.places) {
		return
	}
	if warning, found := all.idleGPU(); found {
		warned.Do(func() {
			if c.Logger != nil {
				c.Logger.Warn(warning, "rank", all.rank)
			} else {
				fmt.Fprintln(os.Stderr, "ferry: warning:", warning)
			}
		})
	}
}
