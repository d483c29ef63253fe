// Package fault holds the kinds of error that the public packages export, and
// carries errors between ranks without losing their kind.
package fault

import (
	"errors"
	"fmt"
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
	return &named{call, err}
}

type named struct {
	name string
	err  error
}

func (e *named) Error() string { return e.name + ": " + e.err.Error() }
func (e *named) Unwrap() error { return e.err }

// Unnamed undoes In.
func Unnamed(err error) error {
	if e, ok := err.(*named); ok { //nolint:errorlint // only the outermost error counts
		return e.err
	}
	return err
}
