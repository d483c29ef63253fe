package route

import (
	"slices"

	"github.com/ferrycomm/ferry/internal/transport"
)

// Any matches all, as the peer or tag of an open receive.
const Any = -1

// queueKey picks the queue in which an offer meets its receive. Open traffic
// shares one for each Key, and is searched in order.
type queueKey struct {
	Key
	from, tag int
}

type queue struct {
	posted     []*Transfer
	unexpected []*transport.Packet
}

// matcher pairs offers with receives, each in the order of arrival and posting.
type matcher struct {
	queues map[queueKey]*queue
	spare  []*queue
}

func keyOf(key Key, from, tag int, isOpen bool) queueKey {
	if isOpen {
		return queueKey{key, Any, Any}
	}
	return queueKey{key, from, tag}
}

func fits(from, tag int, p *transport.Packet) bool {
	return (from == Any || from == p.From) && (tag == Any || tag == headerOf(p).tag)
}

func (m *matcher) queue(k queueKey) *queue {
	q := m.queues[k]
	if q == nil {
		if n := len(m.spare) - 1; n >= 0 {
			q, m.spare = m.spare[n], m.spare[:n]
		} else {
			q = new(queue)
		}
		m.queues[k] = q
	}
	return q
}

func (m *matcher) tidy(k queueKey, q *queue) {
	if len(q.posted)+len(q.unexpected) == 0 {
		delete(m.queues, k)
		m.spare = append(m.spare, q)
	}
}

// cut removes element i. The first of a long list, which is the usual one, costs nothing.
func cut[T any](list []*T, i int) []*T {
	if i == 0 && len(list) > 16 {
		list[0] = nil
		return list[1:]
	}
	return slices.Delete(list, i, i+1)
}

func (m *matcher) arrive(p *transport.Packet) {
	h := headerOf(p)
	k := keyOf(h.key, p.From, h.tag, h.flags&open != 0)
	q := m.queue(k)
	i := slices.IndexFunc(q.posted, func(t *Transfer) bool { return fits(t.Peer, t.Tag, p) })
	if i < 0 {
		q.unexpected = append(q.unexpected, p)
		return
	}
	q.posted[i].file(p)
	q.posted = cut(q.posted, i)
	m.tidy(k, q)
}

func (m *matcher) post(t *Transfer) {
	k := keyOf(t.group.Key, t.Peer, t.Tag, t.Open)
	q := m.queue(k)
	i := slices.IndexFunc(q.unexpected, func(p *transport.Packet) bool { return fits(t.Peer, t.Tag, p) })
	if i < 0 {
		q.posted = append(q.posted, t)
		return
	}
	t.inbox.Push(q.unexpected[i])
	q.unexpected = cut(q.unexpected, i)
	m.tidy(k, q)
}

// withdraw removes a receive, and reports whether it was still unmatched.
func (m *matcher) withdraw(t *Transfer) bool {
	k := keyOf(t.group.Key, t.Peer, t.Tag, t.Open)
	q := m.queue(k)
	i := slices.Index(q.posted, t)
	if i >= 0 {
		q.posted = cut(q.posted, i)
	}
	m.tidy(k, q)
	return i >= 0
}

// Envelope describes a message that has been offered.
type Envelope struct {
	Rank, Tag, Bytes int
	Format           Format
}

func envelopeOf(h *header) Envelope { return Envelope{int(h.rank), h.tag, h.bytes, h.format} }

// Probe returns the offer that an open receive would match now.
func (r *Router) Probe(key Key, from, tag int) (Envelope, bool) {
	if q := r.matching.queues[keyOf(key, from, tag, true)]; q != nil {
		for _, p := range q.unexpected {
			if fits(from, tag, p) {
				return envelopeOf(headerOf(p)), true
			}
		}
	}
	return Envelope{}, false
}
