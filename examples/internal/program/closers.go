package program

import (
	"errors"
	"slices"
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
