package grid

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxExtent keeps a plane's points within 32 bits, and a grid's bytes within 64.
const maxExtent = 16384

// Shape counts points, or blocks, along x, y and z. It is a flag.Value.
type Shape [3]int

// Len returns the product of the extents.
func (s Shape) Len() int { return s[0] * s[1] * s[2] }

// String returns the shape as Set reads it.
func (s Shape) String() string { return fmt.Sprintf("%dx%dx%d", s[0], s[1], s[2]) }

// Set reads three extents, as in 64x48x32, or one for a cube.
func (s *Shape) Set(text string) error {
	words := strings.Split(text, "x")
	if len(words) == 1 {
		words = []string{text, text, text}
	}
	if len(words) != len(s) {
		return errors.New("give three extents, as in 64x48x32, or one for a cube")
	}
	for axis, word := range words {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 || n > maxExtent {
			return fmt.Errorf("the extent %q must be a whole number from 1 to %d", word, maxExtent)
		}
		s[axis] = n
	}
	return nil
}
