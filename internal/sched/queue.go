package sched

import (
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/trace"
)

// Queue is where one side of a schedule moves its data. The host's moves run at once. The GPU's are
// collected in each pass, and go to one of Ferry's own streams in one launch, with one fence after it.
type Queue struct {
	schedule *Schedule
	other    *Queue
	phase    trace.Phase
	span     trace.Span

	stream *gpu.Stream
	batch  move.Batch
	// prior is the caller's work that the views have to wait for. AfterPrior says that the
	// stream has been told to wait for it, and ordered the same of the earlier stages.
	prior               *gpu.Fence
	afterPrior, ordered bool
	// fences holds those of the round, by mark from 1 on; one that has been reached may be nil.
	fences   []*gpu.Fence
	unfenced bool // there has been a launch since the last fence
	before   Mark // covers the earlier stages
}

// Mark stands for a point in a queue. The zero Mark has been reached.
type Mark int

// Touch notes, for profilers, that the host is packing or unpacking.
func (q *Queue) Touch() { q.span.Begin(q.phase) }

// Move moves the bytes from lo up to hi that both paths hold, and returns the mark after that.
// The paths must not change in this pass.
func (q *Queue) Move(dst, src move.Path, lo, hi int) Mark {
	q.Touch()
	queued := q.batch.Len()
	q.batch.Add(dst, src, lo, hi)
	if q.batch.Len() == queued {
		return 0
	}
	return q.mark()
}

func (q *Queue) idle() bool { return !q.unfenced && !q.batch.Pending() }

// mark returns the mark after all that the queue has been given.
func (q *Queue) mark() Mark {
	if q.idle() {
		return Mark(len(q.fences))
	}
	return Mark(len(q.fences) + 1)
}

// Separate puts the moves so far into a launch of their own, so that later ones can depend on them.
func (q *Queue) Separate() { q.launch(&q.batch) }

func (q *Queue) launch(b *move.Batch) {
	if !b.Pending() {
		return
	}
	s, e := q.schedule, q.schedule.Engine
	if !q.afterPrior {
		q.afterPrior = true
		q.Await(q.prior)
	}
	if !q.ordered {
		q.ordered = true
		q.Await(q.other.Fence(q.other.before))
		q.Await(s.readers[:s.readersBefore]...)
	}
	if q.open() && e.Check(b.Launch(q.stream, e.Pool)) {
		q.unfenced, e.moved = true, true
	}
}

// open reports whether the queue can take work.
func (q *Queue) open() bool {
	s := q.schedule
	if q.stream == nil {
		if side, err := s.Stream.SideStreams(); s.Engine.Check(err) {
			s.In.stream, s.Out.stream = side.In, side.Out
		}
	}
	return s.Engine.Err() == nil
}

// Await has the queue's next launch wait for fences.
func (q *Queue) Await(fences ...*gpu.Fence) {
	for _, f := range fences {
		if f != nil && q.open() {
			q.schedule.Engine.Check(q.stream.Await(f))
		}
	}
}

// record launches what is queued, and puts a fence after the launches that have none.
func (q *Queue) record() {
	q.Separate()
	q.fenceLaunches()
}

func (q *Queue) fenceLaunches() {
	if q.unfenced {
		f, err := q.stream.Record()
		q.schedule.Engine.Check(err)
		q.fences, q.unfenced, q.schedule.fenced = append(q.fences, f), false, true
	}
}

// Recorded reports whether a mark has its fence. If not, it gets it at the end of this pass, and the steps are polled again.
func (q *Queue) Recorded(m Mark) bool { return int(m) <= len(q.fences) }

// Fence returns the fence of a mark, which stays the queue's.
func (q *Queue) Fence(m Mark) *gpu.Fence {
	if !q.Recorded(m) {
		q.record()
	}
	if m == 0 || !q.Recorded(m) { // the second only after a failure
		return nil
	}
	return q.fences[m-1]
}

// Done reports whether a mark has been reached, and has the schedule polled again if not.
func (q *Queue) Done(m Mark) bool {
	if m == 0 {
		return true
	}
	if !q.Recorded(m) || !q.schedule.reached(q.fences[m-1]) {
		return false
	}
	q.fences[m-1].Release()
	q.fences[m-1] = nil
	return true
}

// Ready reports whether the host, or MPI, may touch memory that streams use. It has the schedule polled again if not.
func (q *Queue) Ready() bool {
	s := q.schedule
	ready := s.reached(q.prior) && s.In.Done(s.In.before) && s.Out.Done(s.Out.before)
	for _, f := range s.readers[:s.readersBefore] {
		ready = ready && s.reached(f)
	}
	return ready
}

// Prerequisites appends what Ready waits for, with a reference to each.
func (q *Queue) Prerequisites(fences []*gpu.Fence) []*gpu.Fence {
	s := q.schedule
	for _, f := range [...]*gpu.Fence{q.prior, s.In.Fence(s.In.before), s.Out.Fence(s.Out.before)} {
		if f != nil {
			fences = append(fences, f.Retain())
		}
	}
	for _, f := range s.readers[:s.readersBefore] {
		fences = append(fences, f.Retain())
	}
	return fences
}

// tail returns the fence after all that has been launched. After a failure, some moves never are.
func (q *Queue) tail() *gpu.Fence {
	q.record()
	return q.Fence(Mark(len(q.fences)))
}

func (q *Queue) dropFences() {
	q.prior.Release()
	q.fences = gpu.ReleaseAll(q.fences)
	q.prior, q.afterPrior, q.ordered, q.before = nil, false, true, 0
}

// reached reports whether a fence has been reached, and has the schedule polled again if not.
func (s *Schedule) reached(f *gpu.Fence) bool {
	if f == nil {
		return true
	}
	done, err := f.Done()
	if !done {
		s.Wake()
	}
	return s.Engine.Check(err) && done
}

// Order has all work from now on wait for all that the schedule has queued so far.
func (s *Schedule) Order() {
	s.Out.Separate()
	s.In.Separate()
	// A fence that is put off follows its queue's next launch, which waits for the other queue's fence. So only one may be.
	if s.In.unfenced {
		s.Out.fenceLaunches()
	}
	in, out := s.In.mark(), s.Out.mark()
	more := s.readersBefore < len(s.readers)
	s.In.ordered = s.In.ordered && !more && out == s.Out.before
	s.Out.ordered = s.Out.ordered && !more && in == s.In.before
	s.In.before, s.Out.before, s.readersBefore = in, out, len(s.readers)
}

// AddReader takes over the fence after another rank's kernel that reads the views.
func (s *Schedule) AddReader(f *gpu.Fence) { s.readers = append(s.readers, f) }

func (s *Schedule) dropFences() {
	s.In.dropFences()
	s.Out.dropFences()
	s.readers, s.readersBefore = gpu.ReleaseAll(s.readers), 0
}

// kernels visits the fences after all kernels that may still use the views.
func (s *Schedule) kernels(visit func(*gpu.Fence)) {
	visit(s.In.tail())
	visit(s.Out.tail())
	for _, f := range s.readers {
		visit(f)
	}
}
