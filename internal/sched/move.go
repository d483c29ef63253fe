package sched

import (
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
)

// Pair is the two ends of a move within the rank. If one is on the device, kernels must reach the other.
type Pair struct{ Dst, Src move.Path }

// Move is a step that moves data within the rank, on the queue In.
type Move struct {
	// Layers run in order. Within one, no byte is written twice.
	Layers [][]Pair
	Class  Class
	// Skip, if not nil, points to an error that cancels the step.
	Skip *error
	// Packs puts it on the queue Out.
	Packs bool
	// WithRecvs has its one layer go in the launch of the receives. It then waits for the prior work of both sides.
	WithRecvs bool
	// Own says that it uses none of the caller's memory. Otherwise, if the caller has given up, it is skipped.
	Own bool

	s       *Schedule
	batches []move.Batch
	moved   bool
	mark    Mark
}

// Start implements Step.
func (m *Move) Start(s *Schedule) State {
	m.s, m.moved, m.mark = s, m.Skip != nil && *m.Skip != nil, 0
	return Running
}

// Poll implements Step.
func (m *Move) Poll() State {
	s, queue := m.s, &m.s.In
	if m.Packs {
		queue = &s.Out
	}
	if !m.moved && (m.Own || s.GaveUp == nil) {
		if m.Class.Has(gpu.Pinned) && (!queue.Ready() || m.WithRecvs && !s.Out.Ready()) {
			return Running
		}
		if m.WithRecvs && m.Class.Has(gpu.OnDevice) && !s.Coalesced() {
			return Running
		}
		m.moved = true
		m.move(queue)
	}
	if m.Class.Has(gpu.Pinned) && !queue.Done(m.mark) { // pinned memory is complete outright
		return Issued
	}
	return Ended
}

func (m *Move) move(queue *Queue) {
	s := m.s
	if m.WithRecvs {
		if m.Class.Has(gpu.OnDevice) && s.Out.prior != s.In.prior {
			queue.Await(s.Out.prior)
		}
		for _, p := range m.Layers[0] {
			m.mark = max(m.mark, queue.Move(p.Dst, p.Src, 0, p.Dst.Bytes()))
		}
		return
	}
	if m.batches == nil { // each keeps its program on the device from round to round
		m.batches = make([]move.Batch, len(m.Layers))
		for i := range m.batches {
			s.Own.Add(&m.batches[i])
		}
	}
	queue.Touch()
	for i, layer := range m.Layers {
		b := &m.batches[i]
		for _, p := range layer {
			b.Add(p.Dst, p.Src, 0, p.Dst.Bytes())
		}
		if b.Pending() {
			queue.launch(b)
			m.mark = queue.mark()
		}
	}
}

// Prepare gets the step ready for many rounds: it flattens its paths on the host, and copies their lists to the GPU.
func (m *Move) Prepare(pool *gpu.Pool) error {
	for _, layer := range m.Layers {
		for i := range layer {
			p := &layer[i]
			if m.WithRecvs && m.Class == ClassIn(gpu.Host) {
				p.Dst, p.Src = p.Dst.Flattened(), p.Src.Flattened()
			}
			if err := p.Dst.Prepare(pool); err != nil {
				return err
			}
			if err := p.Src.Prepare(pool); err != nil {
				return err
			}
		}
	}
	return nil
}
