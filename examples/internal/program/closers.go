package program

import (
	"errors"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
)

// Closers is what a solver has to release. The zero value holds nothing.
type Closers struct{ releases []func() error }

// OnClose adds to what Close calls.
func (c *Closers) OnClose(release func() error) { c.releases = append(c.releases, release) }

// Close releases everything, last first. It is local.
func (c *Closers) Close() (err error) {
	for _, release := range slices.Backward(c.releases) {
		err = errors.Join(err, release())
	}
	c.releases = nil
	return err
}

// Upload sets *v to a copy of data on the device of s, until c is closed.
func Upload[T any](c *Closers, s *device.Stream, v *buffers.View[T], data []T) (err error) {
	*v, err = buffers.Upload(s, data)
	if err == nil {
		c.OnClose(v.Free)
	}
	return err
}
