// Package fault holds the kinds of error that the public packages export, and
// carries errors between ranks without losing their kind.
package fault

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
)

// The kinds of error. The public packages document them.
var (
	ErrInvalid   = errors.New("invalid argument")
	ErrMismatch  = errors.New("ranks disagree")
	ErrTruncated = errors.New("message is longer than its receive view")
	ErrClosed    = errors.New("use after Close or Free")
	ErrManaged   = errors.New("managed (UVM) memory is refused: allocate device or pinned memory instead")
	ErrNoMemory  = errors.New("out of memory")
	ErrNoGPU     = errors.New("no GPU")
	ErrRoute     = errors.New("the forced route cannot work")
	ErrAborted   = errors.New("another rank failed")
	ErrCanceled  = errors.New("the request was canceled")
)

// kinds numbers the kinds for the wire.
var kinds = [...]error{
	nil, ErrInvalid, ErrMismatch, ErrTruncated, ErrClosed, ErrManaged, ErrNoMemory, ErrNoGPU,
	ErrRoute, ErrAborted, ErrCanceled, errors.ErrUnsupported,
}

type kinded struct {
	kind, cause error
}

func (e *kinded) Error() string   { return e.cause.Error() }
func (e *kinded) Unwrap() []error { return []error{e.kind, e.cause} }

// New returns an error that matches kind, but reads only as the formatted text.
func New(kind error, format string, args ...any) error {
	return &kinded{kind, fmt.Errorf(format, args...)}
}

// Invalid is New for ErrInvalid.
func Invalid(format string, args ...any) error { return New(ErrInvalid, format, args...) }

// Closed reports the use of a closed thing, such as "plan".
func Closed(thing string) error { return New(ErrClosed, "the %s is closed", thing) }

// In puts the name of a public call, such as "comm: Isend", before a non-nil
// error. An internal call has no name.
func In(call string, err error) error {
	if err == nil || call == "" {
		return err
	}
	return fmt.Errorf("%s: %w", call, err)
}

// RankError is an error together with the rank that caused it.
type RankError struct {
	// Rank is the rank at fault, in the Comm on which the call was made.
	Rank int
	// Err is the cause.
	Err error
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %v", e.Rank, e.Err) }
func (e *RankError) Unwrap() error { return e.Err }

// As lets errors.As fill a pointer to the public type that is defined from this one.
func (e *RankError) As(target any) bool {
	to, from := reflect.ValueOf(target).Elem(), reflect.ValueOf(e)
	if to.Kind() != reflect.Pointer || !from.CanConvert(to.Type()) {
		return false
	}
	to.Set(from.Convert(to.Type()))
	return true
}

// At blames rank for a non-nil error, unless the error already starts with a rank.
func At(rank int, err error) error {
	if _, blamed := err.(*RankError); blamed || err == nil { //nolint:errorlint // only the outermost error counts
		return err
	}
	return &RankError{rank, err}
}

// Append appends the wire form of a non-nil error to b.
func Append(b []byte, err error) []byte {
	rank := -1
	if e, ok := err.(*RankError); ok { //nolint:errorlint // only the outermost error counts
		rank, err = e.Rank, e.Err
	}
	kind := len(kinds) - 1
	for kind > 0 && !errors.Is(err, kinds[kind]) {
		kind--
	}
	b = binary.LittleEndian.AppendUint32(append(b, byte(kind)), uint32(int32(rank)))
	return append(b, err.Error()...)
}

// Parse is the inverse of Append. It keeps the text, the kind and the rank.
func Parse(b []byte) error {
	if len(b) < 5 || int(b[0]) >= len(kinds) {
		return errors.New("a peer sent a malformed error")
	}
	err := errors.New(string(b[5:]))
	if kind := kinds[b[0]]; kind != nil {
		err = &kinded{kind, err}
	}
	if rank := int32(binary.LittleEndian.Uint32(b[1:])); rank >= 0 {
		return &RankError{int(rank), err}
	}
	return err
}
