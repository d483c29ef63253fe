package route

import (
	"cmp"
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
// map them: a zero byte and an error, or for each part its export, its walk and
// any list that was made on the GPU.
func (t *Transfer) appendSource(b []byte) []byte {
	r := t.group.router
	if !t.Class.onDevice() || !r.sameNode(t.Peer) || t.Indirect != "" || t.forced() > Direct {
		return b
	}
	words := []int{-1}
	var failure error
	export := func(addr uintptr) {
		name, offset, err := r.Ctx.Export(addr)
		words = append(append(words, unsafe.Slice((*int)(unsafe.Pointer(&name)), exportWords)...), offset)
		failure = cmp.Or(failure, err)
	}
	for i := range t.Path {
		part := &t.Path[i]
		export(part.Base.Dev)
		words = part.AppendWords(words)
		list, resident := part.Resident()
		if words = append(words, list.Len, int(max(list.Ends, list.Values)-list.Values)); resident {
			export(list.Values)
		}
	}
	if failure != nil {
		return fault.Append(append(b, 0), failure)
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
		var part move.Part
		if part, words, err = l.importPart(r.Ctx, words); err != nil {
			return err
		}
		l.source = append(l.source, part)
	}
	return l.source.Prepare(r.Pool)
}

// importPart maps the first part of a description, and returns the words that are left.
func (l *link) importPart(ctx *gpu.Context, words []int) (part move.Part, _ []int, err error) {
	address := func() (uintptr, error) {
		if len(words) <= exportWords {
			return 0, errMalformed
		}
		mapping, err := ctx.Import(*(*gpu.Export)(unsafe.Pointer(&words[0])))
		if err != nil {
			return 0, err
		}
		offset := words[exportWords]
		l.imports, words = append(l.imports, mapping), words[exportWords+1:]
		return mapping.Dev + uintptr(offset), nil
	}
	base, err := address()
	if err == nil {
		part, words, err = move.ParsePart(words)
	}
	if err != nil || len(words) < 2 {
		return part, nil, cmp.Or(err, errMalformed)
	}
	list, toEnds := move.Resident{Ctx: ctx, Len: words[0]}, uintptr(words[1])
	if part.Base.Dev, words = base, words[2:]; list.Len > 0 {
		if list.Values, err = address(); toEnds > 0 {
			list.Ends = list.Values + toEnds
		}
		part.SetResident(list)
	}
	return part, words, err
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

// hangUp tells the other end of a bound transfer, once, why no further round will come.
func (t *Transfer) hangUp(cause error) {
	if l := t.link; !l.closing {
		l.closing = true
		t.check(l.unmap())
		t.postError(header{kind: closed}, cause)
	}
}

// unlink closes a transfer that is between rounds, telling the other end why. It
// reports whether the views are free: exported ones only are once they are unmapped.
func (t *Transfer) unlink(cause error, sending bool) bool {
	l, r := t.link, t.group.router
	if !t.bound() {
		return true
	}
	t.hangUp(cause)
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
