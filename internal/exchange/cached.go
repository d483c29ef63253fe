package exchange

import (
	"slices"
	"sync/atomic"

	"github.com/ferrycomm/ferry/internal/endpoint"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
)

// cache is a graph's latest schedules of unbound calls on the host. One that is running is not among them.
//
// Such a schedule depends on how its views are laid out, but not on where they are, and between
// calls it refers to no array. Its packets are those of any unbound call, so peers cannot tell.
type cache struct {
	kept [4]atomic.Pointer[cached]
	// misses counts the calls that have found none.
	misses atomic.Uint32
}

type cached struct {
	call  *group.Call
	round *round
	// arrays has arraysOfField for each field.
	arrays []array
	trial  []field // is room for the check of overlaps, which would otherwise move the caller's fields to the heap
}

// A field's arrays are dst, src, and then its scratch arrays.
const arraysOfField = 4

func (f *field) arrays() [arraysOfField]*mem.View {
	return [...]*mem.View{&f.Dst, &f.Src, &f.landing, &f.transit}
}

// array is one of a field's, as the steps see it.
type array struct {
	// bases are those of the walks over it.
	bases []*gpu.Addr
	// checked is where a view was when overlaps were last looked for, and bytes the size of a scratch array.
	checked uintptr
	bytes   int
}

func (a *array) place(at gpu.Addr) {
	for _, base := range a.bases {
		*base = at
	}
}

func plainHost(v *mem.View) bool { return v.Block != nil && v.Block.Space == gpu.Host }

// worthKeeping reports whether a round that has been checked should be compiled for the cache. A plan's first is not, as many have no other.
// Nor is one with a snapshot or with legs, whose steps depend on where its views are, or with a field on a plan, which it would keep.
func (r *round) worthKeeping() bool {
	return r.fault == nil && !r.internal && !needsSnapshot(r.fields) && r.legs == nil &&
		r.method.Native == nil && r.method.Type != Send && !r.plan.Comm.Home().Audit &&
		!slices.ContainsFunc(r.fields, func(f field) bool { return !plainHost(&f.Dst) || !plainHost(&f.Src) || f.On != nil }) &&
		r.plan.Graph.cache.misses.Add(1) > 1
}

// addCached is addAll for such a round. It compiles over stand-ins for the arrays, whose addresses show which walks go over which.
func (r *round) addCached(k *group.Call) *cached {
	c := &cached{call: k, round: r, arrays: make([]array, arraysOfField*len(r.fields))}
	standIns, actual := make([]byte, len(c.arrays)), make([]gpu.Addr, len(c.arrays))
	first := gpu.AddrOf(standIns)
	for i := range c.arrays {
		if v := r.fields[i/arraysOfField].arrays()[i%arraysOfField]; v.Block != nil {
			actual[i], c.arrays[i] = v.Addr(), array{checked: v.Addr().Number(), bytes: v.Bytes()}
			v.Block, v.Offset = &mem.Block{Addr: first.Add(i)}, 0
		}
	}
	r.addAll()
	_ = r.prepare() // which on the host allocates nothing that can fail
	for _, path := range r.paths() {
		for i := range path {
			a := &c.arrays[path[i].Base.Number()-first.Number()]
			a.bases = append(a.bases, &path[i].Base)
		}
	}
	for i := range c.arrays {
		c.arrays[i].place(actual[i])
	}
	k.Taken, r.plan.Comm = c.keep, nil
	return c
}

// paths returns those of all steps.
func (r *round) paths() (all []move.Path) {
	for _, t := range r.sends {
		all = append(all, t.Path)
	}
	for _, t := range r.recvs {
		all = append(all, t.Path)
	}
	for _, m := range r.moves {
		for _, p := range slices.Concat(m.Layers...) {
			all = append(all, p.Dst, p.Src)
		}
	}
	return all
}

// forget has the steps let go of the arrays.
func (c *cached) forget() {
	for i := 0; c != nil && i < len(c.arrays); i++ {
		c.arrays[i].place(gpu.Addr{})
	}
}

// keep puts a schedule that has ended well into the cache.
func (c *cached) keep() {
	all := &c.round.plan.Graph.cache
	if !c.call.Renewable() {
		return
	}
	c.call.Comm = nil // or the collector could never find the plan lost
	for i := range all.kept {
		if all.kept[i].CompareAndSwap(nil, c) {
			return
		}
	}
	all.kept[all.misses.Load()%uint32(len(all.kept))].Store(c)
}

// take returns a kept call, ready to start on the fields, or nil. Wrong arguments are left to the compiler, which says why.
func (all *cache) take(p Plan, name endpoint.Name, fields []Field) *group.Call {
	for i := range all.kept {
		c := all.kept[i].Load()
		if c == nil || !c.fits(p, fields) || !all.kept[i].CompareAndSwap(c, nil) {
			continue
		}
		c.call.Renew(p.Comm, name)
		if c.hold(p, fields) {
			return c.call
		}
		c.call.Views.Release()
		c.call.Own.Release()
	}
	return nil
}

func (c *cached) fits(p Plan, fields []Field) bool {
	r := c.round
	fits := p.Reversed == r.plan.Reversed && len(fields) == len(r.fields)
	for i := 0; fits && i < len(fields); i++ {
		f, like := &fields[i], &r.fields[i]
		fits = f.Op == like.Op && f.Fetched == nil && f.On == nil && !f.Narrow &&
			plainHost(&f.Dst) && plainHost(&f.Src) && f.Dst.LaidOutLike(&like.Dst) && f.Src.LaidOutLike(&like.Src)
	}
	return fits
}

// hold keeps all that the call uses, points its steps at the arrays, and reports whether nothing is wrong with them.
func (c *cached) hold(p Plan, fields []Field) bool {
	s, moved := &c.call.Schedule, false
	if p.hold(s) != nil {
		return false
	}
	for i := range fields {
		arrays := c.arrays[i*arraysOfField:][:arraysOfField]
		for j, v := range [...]*mem.View{&fields[i].Dst, &fields[i].Src} {
			if s.Views.View(s.Engine.Ctx, v, "") != nil {
				return false
			}
			a, at := &arrays[j], v.Addr()
			a.place(at)
			moved, a.checked = moved || a.checked != at.Number(), at.Number()
		}
		for j := 2; j < arraysOfField; j++ {
			if a := &arrays[j]; a.bytes > 0 {
				buffer, err := s.Engine.Pool.Get(gpu.Host, a.bytes)
				if err != nil {
					return false
				}
				s.Own.Add(buffer)
				a.place(buffer.Addr)
			}
		}
	}
	return !moved || c.apart(p, fields)
}

func (c *cached) apart(p Plan, fields []Field) bool {
	c.trial = c.trial[:0]
	for i := range fields {
		c.trial = append(c.trial, field{Field: fields[i], plan: p})
	}
	defer clear(c.trial)
	return p.checkOverlaps(c.trial) == nil && !needsSnapshot(c.trial)
}
