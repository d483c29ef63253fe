package route

import (
	"errors"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/move"
)

// link is what a bound transfer keeps from round to round.
type link struct {
	rehearsing, established bool
	reason                  string
	rounds                  int
	// peerErr is why the other end has closed, and closing says that this one has.
	peerErr error
	closing bool

	// A receiver in another process pulls from the sender's views through these.
	description []byte
	source      move.Path
	imports     []*gpu.Import
}

// exportWords is the length of a gpu.Export in words.
const exportWords = int(unsafe.Sizeof(gpu.Export{}) / 8)

// appendSource describes the sender's views to a receiver that may be able to
// map them: a zero byte and an error, or for each part its export and its walk.
func (t *Transfer) appendSource(b []byte) []byte {
	r := t.group.router
	if !t.Class.onDevice() || !r.sameNode(t.Peer) || t.Indirect != "" || t.forced() > Direct {
		return b
	}
	words := []int{-1}
	for i := range t.Path {
		part := &t.Path[i]
		export, offset, err := r.Ctx.Export(part.Base.Dev)
		if err != nil {
			return fault.Append(append(b, 0), err)
		}
		words = append(words, unsafe.Slice((*int)(unsafe.Pointer(&export)), exportWords)...)
		words = part.AppendWords(append(words, offset))
	}
	return append(b, move.Bytes(words)...)
}

// importSource maps what appendSource described. That is tried only once.
func (t *Transfer) importSource() (err error) {
	l, r := t.link, t.group.router
	description := l.description
	switch {
	case len(description) == 0:
		return errNoSource
	case description[0] == 0:
		return fault.Parse(description[1:])
	}
	defer func() {
		if l.description = nil; err != nil {
			l.description = fault.Append([]byte{0}, err)
			err = errors.Join(err, l.unmap())
		}
	}()
	words := make([]int, len(description)/8)
	copy(move.Bytes(words), description)
	for words = words[min(1, len(words)):]; len(words) > 0; {
		if len(words) <= exportWords {
			return errMalformed
		}
		mapping, err := r.Ctx.Import(*(*gpu.Export)(unsafe.Pointer(&words[0])))
		if err != nil {
			return err
		}
		l.imports = append(l.imports, mapping)
		offset := words[exportWords]
		var part move.Part
		if part, words, err = move.ParsePart(words[exportWords+1:]); err != nil {
			return err
		}
		part.Base.Dev = mapping.Dev + uintptr(offset)
		l.source = append(l.source, part)
	}
	return l.source.Prepare(r.Pool)
}

// unmap undoes importSource. No kernel is reading then: a round waits for its pull.
func (l *link) unmap() error {
	l.source.Free()
	var errs []error
	for _, mapping := range l.imports {
		errs = append(errs, mapping.Close())
	}
	l.source, l.imports = nil, nil
	return errors.Join(errs...)
}

// unlink closes a transfer that is between rounds, telling the other end why. It
// reports whether the views are free: exported ones only are once they are unmapped.
func (t *Transfer) unlink(cause error, sending bool) bool {
	l, r := t.link, t.group.router
	if !t.bound() {
		return true
	}
	if !l.closing {
		l.closing = true
		t.check(l.unmap())
		t.postError(header{kind: closed}, cause)
	}
	for p := t.inbox.Pop(); p != nil; p = t.inbox.Pop() {
		if headerOf(p).kind == closed {
			l.peerErr = cause
		}
		discard(p)
	}
	if sending && t.mode == pull && !r.sameProcess(t.Peer) && l.peerErr == nil {
		return false
	}
	l.established = false
	delete(r.ports, t.port)
	return true
}
