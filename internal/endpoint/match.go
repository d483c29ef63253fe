package endpoint

import (
	"iter"
	"slices"
)

// queueKey picks the queue in which an offer meets its receive. The tagged messages
// of a channel share one.
type queueKey struct {
	channel, seq uint64
	step         uint32
	from         int32
}

func keyOf(p *Packet) queueKey {
	switch h := HeaderOf(p); {
	case h.Flags&Tagged != 0:
		return queueKey{channel: h.Channel, from: Any}
	case h.Flags&Unannounced != 0:
		return queueKey{h.Channel, h.Seq, h.Step, Any}
	default:
		return queueKey{h.Channel, h.Seq, h.Step, int32(p.From)}
	}
}

func fits(p *Packet, from, tag int) bool {
	return (from == Any || from == p.From) && (tag == Any || uint64(tag) == HeaderOf(p).Seq)
}

type queue struct {
	key        queueKey
	next       *queue // in its bucket, or among the spare ones
	posted     []*Mailbox
	unexpected []*Packet
	index      *index // if not nil, takes the place of both
}

// matcher holds the offers and receives that have not met. A queue is made and dropped
// for nearly every message, which in a Go map would take a third of a small
// reduction's time; so this is a plain chained table.
type matcher struct {
	buckets []*queue // a power of two
	queues  int
	spare   *queue
	// first, if not nil, is a receive that was posted while the table was empty. It is in no queue, which spares the usual lone receive all hashing.
	first *Mailbox
	// When there are more than sweepAt queues, those that no receive will ever look at are dropped.
	sweepAt int
}

const fewQueues = 16

func newMatcher() matcher { return matcher{buckets: make([]*queue, fewQueues), sweepAt: fewQueues} }

// find returns the link to a key's queue, or the nil one at the end of its bucket.
func (m *matcher) find(k queueKey) **queue {
	hash := (k.channel + k.seq + uint64(k.from)<<24 + uint64(k.step)<<12) * 0x9e3779b97f4a7c15
	link := &m.buckets[hash>>32&uint64(len(m.buckets)-1)]
	for *link != nil && (*link).key != k {
		link = &(*link).next
	}
	return link
}

// add makes the queue of a key that has none.
func (m *matcher) add(k queueKey) *queue {
	if m.queues >= len(m.buckets) {
		all := slices.Collect(m.all())
		m.buckets = make([]*queue, 4*len(m.buckets))
		for _, q := range all {
			q.next = nil
			*m.find(q.key) = q
		}
	}
	if m.spare == nil {
		m.spare = new(queue)
	}
	q := m.spare
	m.spare, q.next, q.key = q.next, nil, k
	*m.find(k) = q
	m.queues++
	return q
}

// tidy drops a queue that is empty.
func (m *matcher) tidy(link **queue) {
	if q := *link; q.empty() {
		*link, q.next, q.index, m.spare = q.next, m.spare, nil, q
		m.queues--
	}
}

func (m *matcher) all() iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for _, q := range m.buckets {
			for ; q != nil; q = q.next {
				if !yield(q) {
					return
				}
			}
		}
	}
}

// cut removes element i. The first of a long list, which is the usual one, costs nothing.
func cut[T any](list []*T, i int) []*T {
	switch {
	case len(list) == 1:
		list[0] = nil
		return list[:0]
	case i == 0 && len(list) > 16:
		list[0] = nil
		return list[1:]
	}
	return slices.Delete(list, i, i+1)
}

func (e *Endpoint) match(b *Mailbox, p *Packet) {
	b.Peer, b.Owes = p.From, true
	e.repay(p)
}

// arrive gives an offer to its receive, or else queues it as unexpected: at the front if first is set. Its result is that of deliver.
func (e *Endpoint) arrive(p *Packet, first bool) bool {
	m, k := &e.matching, keyOf(p)
	if box := m.first; box != nil && box.key == k && fits(p, box.Peer, box.tag) {
		m.first = nil
		e.match(box, p)
		return box.put(p)
	}
	link := m.find(k)
	q := *link
	if q != nil {
		e.Looks += len(q.posted)
		if box := q.takeReceive(p); box != nil {
			m.tidy(link)
			e.match(box, p)
			return box.put(p)
		}
	}
	ch := e.channels[k.channel]
	if ch == nil || ch.closed && k.seq == 0 {
		e.repay(p)
		Discard(p)
		return false
	}
	if q == nil {
		q = m.add(k)
	}
	q.keep(p, first)
	ch.unexpected++
	if m.queues > m.sweepAt {
		e.sweep()
	}
	return false
}

// Expect posts a receive in a step of a call. Only a tagged message has a tag other than Any.
// An offer that has come already goes into the mailbox at once.
func (c *Call) Expect(box *Mailbox, step uint32, tag int) {
	m := &c.Channel.endpoint.matching
	box.tag, box.key = tag, queueKey{c.Channel.ID, c.Seq, step, int32(box.Peer)}
	if c.Seq == 0 {
		box.key = queueKey{channel: c.Channel.ID, from: Any}
	}
	if m.queues == 0 && m.first == nil {
		m.first = box
		return
	}
	link := m.find(box.key)
	q := *link
	if q == nil {
		q = m.add(box.key)
	}
	c.Channel.endpoint.Looks += len(q.unexpected)
	p := q.offer(box.Peer, tag, true)
	if p == nil {
		q.post(box)
		return
	}
	c.Channel.unexpected--
	m.tidy(link)
	c.Channel.endpoint.match(box, p)
	box.inbox.Push(p)
}

// Withdraw removes a receive, and reports whether it was still unmatched.
func (e *Endpoint) Withdraw(box *Mailbox) bool {
	if e.matching.first == box {
		e.matching.first = nil
		return true
	}
	link := e.matching.find(box.key)
	if *link == nil || !(*link).withdraw(box) {
		return false
	}
	e.matching.tidy(link)
	return true
}

// Requeue puts back an offer that a receive has matched and not answered, ahead of all others.
func (e *Endpoint) Requeue(p *Packet) { e.arrive(p, true) }

// Peek returns the tagged offer that a receive would match now, or nil.
func (ch *Channel) Peek(from, tag int) *Packet {
	if q := *ch.endpoint.matching.find(queueKey{channel: ch.ID, from: Any}); q != nil {
		return q.offer(from, tag, false)
	}
	return nil
}

// sweep discards the offers for which no receive can be posted any more. A
// sender that waits for an answer learns of that from its probe.
func (e *Endpoint) sweep() {
	m := &e.matching
	open := map[position]bool{}
	for c := e.calls; c != nil; c = c.next {
		open[position{channel: c.Channel.ID, seq: c.Seq}] = true
	}
	for _, q := range slices.Collect(m.all()) {
		ch, seq := e.channels[q.key.channel], q.key.seq
		if seq != 0 && open[position{channel: q.key.channel, seq: seq}] || ch != nil && ch.mayStart(seq) {
			continue
		}
		for p := q.offer(Any, Any, true); p != nil; p = q.offer(Any, Any, true) {
			e.repay(p)
			Discard(p)
			if ch != nil {
				ch.unexpected--
			}
		}
		m.tidy(m.find(q.key))
	}
	m.sweepAt = max(fewQueues, 2*m.queues)
}
