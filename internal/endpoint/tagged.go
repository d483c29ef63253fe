package endpoint

import (
	"container/list"
	"slices"
)

// longQueue is the length from which a channel's tagged offers and receives are indexed, and no longer searched.
const longQueue = 32

// envelope is a rank and a tag, each of which may be Any.
type envelope struct{ from, tag int }

// envelopes returns those of the receives that an offer fits.
func envelopes(p *Packet) [4]envelope {
	tag := int(HeaderOf(p).Seq)
	return [...]envelope{{p.From, tag}, {p.From, Any}, {Any, tag}, {Any, Any}}
}

// lists has a list, oldest first, for each envelope that is in use.
type lists map[envelope]*list.List

func (all lists) of(e envelope) *list.List {
	if all[e] == nil {
		all[e] = list.New()
	}
	return all[e]
}

func (all lists) remove(e envelope, at *list.Element) {
	all[e].Remove(at)
	if all[e].Len() == 0 {
		delete(all, e)
	}
}

// index is a long queue. An offer is in the list of every envelope that it fits, and a receive in that of its own.
type index struct {
	offers, receives lists
	places           map[*Mailbox]*list.Element
	posts            int
}

type indexedOffer struct {
	p      *Packet
	places [4]*list.Element
}

type indexedReceive struct {
	box    *Mailbox
	number int
}

// grow indexes the queue if it has become long.
func (q *queue) grow() {
	if q.key.seq != 0 || len(q.posted)+len(q.unexpected) < longQueue {
		return
	}
	posted, unexpected := q.posted, q.unexpected
	q.index, q.posted, q.unexpected = &index{offers: lists{}, receives: lists{}, places: map[*Mailbox]*list.Element{}}, nil, nil
	for _, box := range posted {
		q.post(box)
	}
	for _, p := range unexpected {
		q.keep(p, false)
	}
}

func (q *queue) empty() bool {
	return len(q.posted)+len(q.unexpected) == 0 && (q.index == nil || len(q.index.offers)+len(q.index.receives) == 0)
}

// post adds a receive.
func (q *queue) post(box *Mailbox) {
	if x := q.index; x != nil {
		x.posts++
		x.places[box] = x.receives.of(envelope{box.Peer, box.tag}).PushBack(indexedReceive{box, x.posts})
		return
	}
	q.posted = append(q.posted, box)
	q.grow()
}

// withdraw removes a receive, and reports whether it was there.
func (q *queue) withdraw(box *Mailbox) bool {
	if x := q.index; x != nil && x.places[box] != nil {
		x.receives.remove(envelope{box.Peer, box.tag}, x.places[box])
		delete(x.places, box)
		return true
	}
	i := slices.Index(q.posted, box)
	if i >= 0 {
		q.posted = cut(q.posted, i)
	}
	return i >= 0
}

// takeReceive removes the oldest receive that an offer fits, or returns nil.
func (q *queue) takeReceive(p *Packet) *Mailbox {
	for i, box := range q.posted {
		if fits(p, box.Peer, box.tag) {
			q.posted = cut(q.posted, i)
			return box
		}
	}
	if q.index == nil {
		return nil
	}
	var oldest indexedReceive
	for _, e := range envelopes(p) {
		if l := q.index.receives[e]; l != nil {
			if r := l.Front().Value.(indexedReceive); oldest.box == nil || r.number < oldest.number {
				oldest = r
			}
		}
	}
	q.withdraw(oldest.box)
	return oldest.box
}

// keep adds an unexpected offer: at the front if first is set, and otherwise at the back.
func (q *queue) keep(p *Packet, first bool) {
	switch {
	case q.index != nil:
		o := &indexedOffer{p: p}
		for i, e := range envelopes(p) {
			l := q.index.offers.of(e)
			o.places[i] = l.PushBack(o)
			if first {
				l.MoveToFront(o.places[i])
			}
		}
		return
	case first:
		q.unexpected = slices.Insert(q.unexpected, 0, p)
	default:
		q.unexpected = append(q.unexpected, p)
	}
	q.grow()
}

// offer returns the oldest offer that fits a receive, or nil, and removes it if asked to.
func (q *queue) offer(from, tag int, take bool) *Packet {
	for i, p := range q.unexpected {
		if !fits(p, from, tag) {
			continue
		}
		if take {
			q.unexpected = cut(q.unexpected, i)
		}
		return p
	}
	if q.index == nil || q.index.offers[envelope{from, tag}] == nil {
		return nil
	}
	o := q.index.offers[envelope{from, tag}].Front().Value.(*indexedOffer)
	for i, e := range envelopes(o.p) {
		if take {
			q.index.offers.remove(e, o.places[i])
		}
	}
	return o.p
}
