package bench

import (
	"context"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/test/ranktest"
	"github.com/ferrycomm/ferry/internal/tool/scale"
)

func TestARanksCostsBarelyGrowWithTheRanks(t *testing.T) {
	ranktest.SkipUnderLauncher(t)
	few, factor := 160, 2
	if testing.Short() {
		few, factor = 30, 4
	}
	for _, w := range scaleWorks {
		t.Run(w.name, func(t *testing.T) {
			large, err := scale.Count(t.Context(), 10*few, w.work)
			require.NoError(t, err)
			most := allowed(t, w.name, w.work, few, factor)
			assert.LessOrEqual(t, large.Messages, most.Messages, "messages")
			assert.LessOrEqual(t, large.Bytes, most.Bytes, "bytes")
			assert.LessOrEqual(t, large.Allocated, most.Allocated, "heap")
		})
	}
}

// allowed returns what some work may cost on ten times a few ranks: a factor more than on those,
// unless it tells a rank some bytes of every other. Then it is those bytes, and a little for each of log P steps.
func allowed(t *testing.T, name string, work scale.Work, few, factor int) scale.Cost {
	if each, tells := map[string]int{"allgather": 8, "split": 16}[name]; tells {
		told, steps := 10*few*each, bits.Len(uint(10*few))
		return scale.Cost{Messages: 4 * steps, Bytes: told + 3*kib*steps, Allocated: 2*told + 10*kib*steps}
	}
	if name == "sort" { // its rounds and its levels each grow as a logarithm
		factor *= 2
	}
	small, err := scale.Count(t.Context(), few, work)
	require.NoError(t, err)
	return scale.Cost{Messages: factor * small.Messages, Bytes: factor * small.Bytes, Allocated: factor * small.Allocated}
}

func TestTheBusiestRanksMessagesAndTheMeanHeapAreCounted(t *testing.T) {
	const ranks, sends, bytes, heap = 4, 5, 1000, mib
	cost, err := scale.Count(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) (scale.Call, error) {
		v, err := buffers.Of(make([]byte, bytes))
		return scale.Call{Finish: nothingMore, Run: func() (err error) {
			for i := 0; i < sends && err == nil; i++ {
				switch c.Rank() {
				case 1:
					err = comm.Send(ctx, c, v, 2, 0)
				case 2:
					_, err = comm.Recv(ctx, c, v, 1, 0)
					sink = make([]byte, ranks*heap)
				}
			}
			return err
		}}, err
	})
	require.NoError(t, err)
	assert.Equal(t, sends, cost.Messages)
	assert.InDelta(t, sends*(bytes+64), cost.Bytes, sends*64)
	assert.InEpsilon(t, sends*heap, cost.Allocated, 0.05)
}
