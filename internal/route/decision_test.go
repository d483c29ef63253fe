package route_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/transport"
)

func TestADecisionSaysWhatStoodInTheWay(t *testing.T) {
	const (
		device = gpu.OnDevice
		forced = "the route is forced"
	)
	halfAware := []transport.Place{twoNodes[0], awareNodes[1]}
	for _, c := range []way{
		{"nothing to send", setup{places: twoNodes, forced: route.Direct}, route.Staged, "the message is empty", ""},
		{"staged is forced", setup{places: oneProcess, words: long, forced: route.Staged}, route.Staged, forced, ""},
		{"aware is forced", setup{places: awareNode, space: device, words: long, forced: route.Aware}, route.Aware, forced, ""},
		{"small, with no ring", setup{places: oneNode, words: short}, route.Staged, "the message is small enough to ride in its header", ""},
		{"small, and direct is forced", setup{places: oneNode, words: short, forced: route.Direct}, route.Direct, inShared, ""},
		{"one MPI is unaware", setup{places: halfAware, space: device, words: long}, route.Staged, apart + ", and the sender's MPI is not CUDA-aware", ""},
		{"no segment can be made", setup{places: oneNode, words: long, broken: "1:CreateSegment"}, route.Staged, "shared memory failed (no luck)", ""},
		{"no segment can be opened", setup{places: oneNode, words: long, broken: "0:OpenSegment"}, route.Staged, "shared memory failed (rank 0: no luck)", ""},
		{
			"no peer access", setup{places: oneProcess, space: device, words: long, broken: "0:EnablePeer"}, route.Direct,
			inShared + ", as there is no peer access between the GPUs (no luck), and peer access failed (rank 0: no luck)", "",
		},
		{
			"an aware MPI would need CUDA IPC too", setup{places: awareNode, space: device, words: long, broken: "0:Import 1:Import 1:CreateSegment"}, route.Staged,
			"the sender's view cannot be mapped (no luck), and CUDA IPC failed (rank 0: no luck), and shared memory failed (no luck)", "",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.run(t, 0, func(w *world) {
				m := w.message(layouts[1], 0).bind()
				got, reason := m.send.Route()
				require.Equal(t, c.route, got)
				require.Equal(t, c.reason, reason)
				m.round()
				m.requireDelivered(1)
				m.close()
			})
		})
	}
}

func TestAForcedRouteThatCannotWorkFailsBothEnds(t *testing.T) {
	setup{places: twoNodes, words: long, forced: route.Direct}.run(t, 0, func(w *world) {
		m := w.message(layouts[0], 0)
		m.round()
		for _, err := range []error{m.send.Err(), m.recv.Err()} {
			require.ErrorIs(t, err, fault.ErrRoute)
			require.EqualError(t, err, "rank 1: the direct route is forced, but rank 1 cannot reach rank 0: "+apart)
		}

		m = w.message(layouts[0], 0)
		m.send.Internal, m.recv.Internal = true, true
		m.round()
		m.requireDelivered(1)
	})
}

// Rank 1 receives from rank 0, and from rank 2, which is late.
func TestUnpackingWaitsForLatePeersOnlyWhereRanksShareAGPU(t *testing.T) {
	for name, c := range map[string]struct {
		places []transport.Place
		waits  bool
	}{
		"processes share a GPU":          {[]transport.Place{{GPU: 1}, {GPU: 1, Process: 1}, {GPU: 1, Process: 2}}, true},
		"the receiver has its own":       {[]transport.Place{{GPU: 1}, {GPU: 2, Process: 1}, {GPU: 1, Process: 2}}, false},
		"goroutines share a GPU":         {[]transport.Place{{GPU: 2}, {GPU: 1, Process: 1}, {GPU: 1, Process: 1}}, true},
		"the late peer is on a far node": {[]transport.Place{{GPU: 1}, {GPU: 1, Process: 1}, {GPU: 1, Process: 2, Node: 1}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			setup{places: c.places, space: gpu.OnDevice, forced: route.Staged}.run(t, 0, func(w *world) {
				me, dsts := w.receiver, []*view{w.receiver.view(short, 2), w.receiver.view(short, 2)}
				w.net.SlowTickets = false
				if c.places[1].Process == c.places[2].Process {
					require.Less(t, me.CoalesceFor, 50*time.Microsecond)
				}
				me.CoalesceFor *= time.Hour / time.Millisecond // so that no wait runs out
				receiving := me.newCall(me.NewRecv(dsts[0].spec(0, 0)), me.NewRecv(dsts[1].spec(2, 0))).start()
				// launches has a rank send, and returns how many kernels the receiver launches then.
				launches := func(from *rank) int {
					src := from.view(short, 1)
					src.write(series(from.Rank, short))
					sending := from.newCall(from.NewSend(src.spec(1, 0))).start()
					require.NoError(t, from.Wait(t.Context(), sending.ended))
					sending.wait()
					before := w.machine.Counts().Launches
					w.net.ReleaseAll()
					for range 10 {
						me.Advance()
					}
					return w.machine.Counts().Launches - before
				}
				require.Equal(t, c.waits, launches(w.ranks[0]) == 0)
				require.Equal(t, 1, launches(w.ranks[2]))
				receiving.wait()
				dsts[0].requireHolds(series(0, short))
				dsts[1].requireHolds(series(2, short))
			})
		})
	}
}
