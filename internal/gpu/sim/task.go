package sim

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
	"github.com/ferrycomm/ferry/internal/kernels"
	"github.com/ferrycomm/ferry/op"
)

// staged is a launch of task.cu. Each stage reports whether it has ended, or else has to wait for another rank.
type staged struct {
	watch  kernels.Watch
	blocks uint32
	stages []step
	next   int
	round  uint32
}

func argument[T any](params []byte) (value T) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value)), params)
	return value
}

func (l *staged) step(m *Memory) bool {
	if l.next == 0 && !l.enter(m) {
		return true
	}
	for l.next = max(1, l.next); l.next <= len(l.stages); l.next++ {
		if l.stages[l.next-1](m) {
			continue
		}
		if l.blocks > multiprocessors {
			m.fail("%d blocks wait, which may not all be resident", l.blocks)
		}
		if !l.aborted(m) {
			return m.wait()
		}
		break
	}
	l.next = 0
	return true
}

func (l *staged) aborted(m *Memory) bool {
	aborted := m.word(l.watch.Abort).Load() != 0
	if aborted {
		m.word(l.watch.Failed).Store(1)
	}
	return aborted
}

// enter reports whether the launch goes on.
func (l *staged) enter(m *Memory) bool {
	w := &l.watch
	if w.Count != 0 {
		m.word(w.Report).Store(m.word(w.Count).Add(1))
	}
	if w.Guard != 0 && l.aborted(m) || w.Rounds != 0 && m.word(w.Failed).Load() != 0 {
		return false
	}
	for block := uint64(0); w.Rounds != 0 && block < uint64(l.blocks); block++ {
		round := m.word(w.Rounds + 4*block).Add(1)
		if block > 0 && round != l.round {
			m.fail("the blocks of a launch are in different rounds")
		}
		l.round = round
	}
	if w.Begun != 0 {
		(*atomic.Uint64)(unsafe.Pointer(&m.At(w.Begun, 8)[0])).Store(uint64(m.word(w.Failed+4).Add(1))<<32 | uint64(l.round))
	}
	return true
}

func (l *staged) put(m *Memory, mailbox uint64, data []byte) {
	for i := 0; i < len(data); i += 4 {
		word := m.At(mailbox+2*uint64(i), 8)
		binary.LittleEndian.PutUint32(word[copy(word, data[i:i+4]):], l.round)
	}
}

// get returns nil unless all the words have come.
func (l *staged) get(m *Memory, mailbox uint64, width int) (data []byte) {
	if mailbox%uint64(min(16, 2*width)) != 0 || width < 4 {
		m.fail("%d bytes travel as words at %#x", width, mailbox)
	}
	for i := 0; i < width; i += 4 {
		word := m.At(mailbox+2*uint64(i), 8)
		if binary.LittleEndian.Uint32(word[4:]) != l.round {
			return nil
		}
		data = append(data, word[:4]...)
	}
	return data
}

func combine(dst, src []byte, kind elem.Kind, o op.Op) {
	runs := elem.Runs{Dst: unsafe.Pointer(&dst[0]), Src: unsafe.Pointer(&src[0]), DstAt: []int{0}, SrcAt: []int{0}, Bytes: len(dst)}
	runs.Combine(kind, o)
}

// roundLaunch is one of ferry_round.
type roundLaunch struct {
	staged
	kernels.Round
}

func launchRound(grid driver.Grid, params []byte) (step, bool) {
	l := &roundLaunch{Round: argument[kernels.Round](params)}
	l.watch, l.blocks = l.Watch, grid.Blocks[0]
	firstWaits := l.FirstSignals
	lastSignals := firstWaits + l.FirstWaits
	lastWaits := lastSignals + l.LastSignals
	l.stages = []step{
		func(m *Memory) bool { return l.signal(m, 0, l.FirstSignals) },
		func(m *Memory) bool { return l.await(m, firstWaits, l.FirstWaits) },
		func(m *Memory) bool { return l.move(m, grid.SharedBytes) },
		func(m *Memory) bool { return l.getAll(m, false) && l.getAll(m, true) },
		func(m *Memory) bool { return l.signal(m, lastSignals, l.LastSignals) },
		func(m *Memory) bool { return l.await(m, lastWaits, l.LastWaits) },
	}
	return l.step, l.Watch.Rounds != 0
}

func table[T any](m *Memory, l *roundLaunch, word, first, count uint32) []T {
	if count == 0 {
		return nil
	}
	size := uint32(unsafe.Sizeof(*new(T)))
	return unsafe.Slice((*T)(unsafe.Pointer(&m.At(l.Table, int(l.Bytes))[8*word+size*first:][:size*count][0])), count)
}

func (l *roundLaunch) signal(m *Memory, first, count uint32) bool {
	for _, f := range table[kernels.Flag](m, l, l.Flags, first, count) {
		word, turn := m.word(f.Address), uint32(1)<<(l.round%2*16)
		switch f.Signal {
		case kernels.SignalOne:
			word.Store(1)
		case kernels.SignalPosted:
			if word.Or(turn)&turn != 0 {
				m.fail("a mailbox is filled before it has been emptied")
			}
		case kernels.SignalTaken:
			word.And(^turn)
		case kernels.SignalStamp:
			word.Store(l.round + f.Lag)
		default:
			word.Store(l.round)
		}
	}
	return true
}

func (l *roundLaunch) await(m *Memory, first, count uint32) bool {
	return !slices.ContainsFunc(table[kernels.Flag](m, l, l.Flags, first, count), func(f kernels.Flag) bool {
		if f.Signal == kernels.SignalStamp {
			return m.word(f.Address).Load() != l.round+f.Lag
		}
		return int32(m.word(f.Address).Load()+f.Lag-l.round) < 0
	})
}

// segments visits them backwards, so that nothing can rely on their order.
func (l *roundLaunch) segments(m *Memory, visit func(s *kernels.Segment, dst, src []kernels.Dim)) {
	all := table[kernels.Segment](m, l, 0, 0, l.Segments)
	for i := len(all) - 1; i >= 0; i-- {
		s := &all[i]
		split := s.Dst.Inner + s.Dst.Outer
		dims := table[kernels.Dim](m, l, s.Dims, 0, uint32(split+s.Src.Inner+s.Src.Outer))
		visit(s, dims[:split], dims[split:])
	}
}

// move runs all segments but the gets.
func (l *roundLaunch) move(m *Memory, shared uint32) bool {
	end, needed, put := uint64(l.Tiles), uint32(0), false
	l.segments(m, func(s *kernels.Segment, dst, src []kernels.Dim) {
		if s.EndBlock != end || put && s.Mode == kernels.Get {
			m.fail("a segment does not fit its launch")
		}
		tiles := (s.Units + kernels.Threads - 1) / kernels.Threads
		switch s.Mode {
		case kernels.Plain, kernels.Shared, kernels.Narrowing, kernels.Widening:
			runSegment(m, s, dst, src)
			tiles = (s.Units + kernels.BlockUnits - 1) / kernels.BlockUnits
		case kernels.Transposed:
			tiles, needed = runTiles(m, s, dst, src), kernels.TransposeBytes
		case kernels.Put:
			put = true
			for unit := range s.Units {
				l.put(m, locate(m, &s.Dst, dst, unit)+uint64(l.round%2)*s.Dst.List, m.At(locate(m, &s.Src, src, unit), int(s.Width)))
			}
		case kernels.Get:
		}
		end -= tiles
	})
	if l.Bytes <= kernels.StagedBytes {
		needed += l.Bytes
	}
	if end != 0 || shared < needed || l.Bytes%16 != 0 {
		m.fail("a launch has %d tiles too many, and %d bytes of shared memory for %d", end, shared, needed)
	}
	return true
}

// getAll reports whether all words have come, and takes them if asked to.
func (l *roundLaunch) getAll(m *Memory, take bool) bool {
	all := true
	l.segments(m, func(s *kernels.Segment, dst, src []kernels.Dim) {
		for unit := uint64(0); s.Mode == kernels.Get && all && unit < s.Units; unit++ {
			data := l.get(m, locate(m, &s.Src, src, unit)+uint64(l.round%2)*s.Src.List, int(s.Width))
			all = data != nil
			if all && take {
				combine(m.At(locate(m, &s.Dst, dst, unit), len(data)), data, elem.Kind(s.Kind), op.Op(s.Op))
			}
		}
	})
	return all
}

// foldLaunch is one of ferry_fold.
type foldLaunch struct {
	staged
	kernels.Fold
}

func launchFold(grid driver.Grid, params []byte) (step, bool) {
	l := &foldLaunch{Fold: argument[kernels.Fold](params)}
	l.watch, l.blocks, l.stages = l.Watch, grid.Blocks[0], []step{l.send, l.fold}
	return l.step, l.Watch.Rounds != 0
}

func (l *foldLaunch) remote(rank uint32) bool { return l.Me < l.Ranks && rank != l.Me }
func (l *foldLaunch) bytes() int              { return int(l.Elements * l.Width) }

func (l *foldLaunch) send(m *Memory) bool {
	if l.blocks*kernels.FoldElements < l.Elements {
		m.fail("%d blocks fold %d elements", l.blocks, l.Elements)
	}
	for rank := range l.Ranks {
		if l.remote(rank) {
			l.put(m, l.Dst[rank]+uint64(l.round%2*l.Half), m.At(l.Src[l.Me], l.bytes()))
		}
	}
	return true
}

func (l *foldLaunch) fold(m *Memory) bool {
	values := make([][]byte, l.Ranks)
	for rank := range l.Ranks {
		if l.remote(rank) {
			values[rank] = l.get(m, l.Src[rank]+uint64(l.round%2*l.Half), l.bytes())
		} else {
			values[rank] = bytes.Clone(m.At(l.Src[rank], l.bytes()))
		}
		if values[rank] == nil {
			return false
		}
	}
	// Neighbors meet: first as many as leave a power of two, and then all, level by level.
	for pairs := len(values) - 1<<(bits.Len32(l.Ranks)-1); len(values) > 1; pairs = len(values) / 2 {
		for i := range pairs {
			combine(values[i], values[i+1], elem.Kind(l.Kind), op.Op(l.Op))
			values = slices.Delete(values, i+1, i+2)
		}
	}
	for rank := range l.Ranks {
		if !l.remote(rank) {
			copy(m.At(l.Dst[rank], l.bytes()), values[0])
		}
	}
	return true
}
