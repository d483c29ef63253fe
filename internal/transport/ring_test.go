package transport

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/sys/shm"
	"github.com/ferrycomm/ferry/internal/sys/spin"
)

func ringEnds() (writer, reader ring) {
	words := make([]uint64, ringSpan/8)
	memory := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), ringSpan)
	return newRing(memory), newRing(memory)
}

// A packet's data is left in the ring, where it may look like a stamp of the next lap.
func TestOldDataIsNeverTakenForAStamp(t *testing.T) {
	writer, reader := ringEnds()
	var forged []byte
	for position := uint64(stampBytes); position < ringBytes/4; position += 8 {
		forged = binary.NativeEndian.AppendUint64(forged, stampOf(position+ringBytes)|8)
	}
	for i := range 2 * ringBytes / cacheLine {
		data := []byte{byte(i)}
		if i == 0 {
			data = forged
		}
		require.Empty(t, writer.write(data))
		require.True(t, reader.ready())
		var p Packet
		whole, err := reader.read(&p)
		require.NoError(t, err)
		require.True(t, whole)
		require.Equal(t, data, p.Data)
		require.False(t, reader.ready(), "after packet %d", i)
	}
}

// nodes returns the transports of a node's processes. Those in hidden have memory that nobody can map.
func nodes(t *testing.T, ranks int, hidden map[int]bool) (all []*Node) {
	t.Helper()
	segments, residents, hub := make([]*shm.Segment, ranks), make([]Resident, ranks), NewHub(ranks)
	for rank := range ranks {
		var err error
		segments[rank], err = NewSegment(shm.System{}, ranks)
		require.NoError(t, err)
		residents[rank] = (Resident{rank, segments[rank].Name})
		if hidden[rank] {
			residents[rank].Name.Token[0]++
		}
	}
	for rank := range ranks {
		n := OnNode(hub.End(rank), shm.System{}, segments[rank], residents, rank, ranks, true)
		t.Cleanup(func() { require.NoError(t, n.Close()) })
		all = append(all, n)
	}
	return all
}

// Each rank posts all its packets before it reads any, so most wait for room.
func TestPacketsArriveWholeAndInOrder(t *testing.T) {
	const ranks, packets = 3, 300
	stream := func(from, to int) func() []byte {
		random := rand.NewChaCha8([32]byte{byte(from), byte(to)})
		return func() []byte {
			data := make([]byte, 1+random.Uint64()%(1<<(random.Uint64()%17)))
			_, _ = random.Read(data)
			return data
		}
	}
	for _, hidden := range []map[int]bool{nil, {1: true}} {
		all := nodes(t, ranks, hidden)
		tickets, expected := make([][]Ticket, ranks), map[[2]int]func() []byte{}
		for from, n := range all {
			for to := range ranks {
				if to == from {
					continue
				}
				next := stream(from, to)
				for range packets {
					p := NewPacket()
					p.Data = append(p.Data, next()...)
					ticket, err := n.Post(to, p)
					require.NoError(t, err)
					tickets[from] = append(tickets[from], ticket)
				}
				require.Equal(t, hidden[to], n.Sent(tickets[from][len(tickets[from])-1]), "only the other transport has room")
				expected[[2]int{from, to}] = stream(from, to)
			}
		}
		for left, backoff := ranks*(ranks-1)*packets, spin.Backoff(0); left > 0; backoff.Pause() {
			for to, n := range all {
				p, err := n.Poll()
				require.NoError(t, err)
				if p != nil {
					require.Equal(t, expected[[2]int{p.From, to}](), p.Data)
					left--
				}
			}
		}
		for rank, n := range all {
			for _, ticket := range tickets[rank] {
				require.True(t, n.Sent(ticket))
			}
			require.Equal(t, hidden == nil, n.Shares(1) || rank == 1 && n.Shares(0))
		}
	}
}

func TestOneProcessOfANodeGetsTheClaim(t *testing.T) {
	all := nodes(t, 3, nil)
	require.Equal(t, []bool{true, false, false}, []bool{all[2].Claim(), all[0].Claim(), all[1].Claim()})
}

func TestAProcessWhoseSegmentIsGoneIsLost(t *testing.T) {
	all := nodes(t, 3, nil)
	require.NoError(t, all[1].Close())
	require.True(t, all[0].Lost(1))
	require.False(t, all[0].Lost(2))
}
