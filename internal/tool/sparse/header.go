package sparse

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// maxUnbackedOrder is the largest order accepted from a file with too few
// entries to reach every row. Rows take memory even when empty, so beyond it
// the claimed order must be backed by entries, and those are counted before
// any row is allocated.
const maxUnbackedOrder = 1 << 22

const sampleBanner = "%%MatrixMarket matrix coordinate real general"

// symmetry says what an entry off the diagonal implies for its mirror image.
type symmetry int

const (
	general   symmetry = iota // nothing
	symmetric                 // the same value
	skew                      // the opposite value
)

// header is what the banner and the size line of a Matrix Market file say.
type header struct {
	array    bool // values only, column by column, rather than coordinates
	numbers  int  // in a value: none in a pattern, and two if it is complex
	symmetry symmetry
	order    int
	entries  int // listed in the file
}

// readHeader reads up to and including the size line.
func readHeader(l *lines, want need) (header, error) {
	var h header
	words, err := findBanner(l)
	if err != nil {
		return h, err
	}
	if err := h.parseBanner(words, want); err != nil {
		return h, l.errorf("%w", err)
	}
	fields, err := l.nextFields(nil)
	if errors.Is(err, io.EOF) {
		return h, l.errorf("the file ends before the size line")
	}
	if err != nil {
		return h, err
	}
	if err := h.parseSizes(fields); err != nil {
		return h, l.errorf("%w", err)
	}
	return h, nil
}

// findBanner skips blank lines and comments, and returns in lower case the
// words that follow %%MatrixMarket. It accepts a single percent sign too, which
// is what printf makes of two.
func findBanner(l *lines) ([]string, error) {
	for {
		line, err := l.next()
		if errors.Is(err, io.EOF) {
			if l.number == 0 {
				return nil, l.errorf("the file is empty")
			}
			return nil, l.errorf("the file ends without a banner such as %q", sampleBanner)
		}
		if err != nil {
			return nil, err
		}
		text := strings.TrimSpace(string(line))
		if text != "" && text[0] != '%' {
			return nil, l.errorf("not a Matrix Market file: found %.40q before a banner such as %q", text, sampleBanner)
		}
		text = strings.ToLower(text)
		banner, _, _ := strings.Cut(strings.TrimLeft(text, "%"), "%")
		words := strings.Fields(banner)
		if len(words) == 0 || words[0] != "matrixmarket" {
			continue
		}
		// "% MatrixMarket file of ..." is only a comment.
		if strings.HasPrefix(banner, words[0]) || (len(words) > 1 && words[1] == "matrix") {
			return words[1:], nil
		}
	}
}

func (h *header) parseBanner(words []string, want need) error {
	if len(words) > 0 && words[0] != "matrix" {
		return fmt.Errorf("the file holds a %.40q, not a matrix", words[0])
	}
	if len(words) > 4 {
		return fmt.Errorf("unexpected %.40q after the symmetry in the banner", words[4])
	}
	if len(words) < 4 {
		return fmt.Errorf("the banner must name a format, a field and a symmetry, as in %q", sampleBanner)
	}
	switch format := words[1]; format {
	case "coordinate":
	case "array":
		h.array = true
	default:
		return fmt.Errorf("unknown format %.40q: want coordinate or array", format)
	}
	switch field := words[2]; field {
	case "real", "double", "integer":
		h.numbers = 1
	case "pattern":
		if want == values {
			return errors.New("a pattern matrix has no values: give a real or integer one")
		}
		if h.array {
			return errors.New("an array cannot be a pattern: its format must be coordinate")
		}
	case "complex":
		if want == values {
			return errors.New("complex matrices are not supported: give a real or integer one")
		}
		h.numbers = 2
	default:
		return fmt.Errorf("unknown field %.40q: want real, double, integer, complex or pattern", field)
	}
	switch kind := words[3]; kind {
	case "general":
	case "symmetric", "hermitian":
		h.symmetry = symmetric
	case "skew-symmetric":
		h.symmetry = skew
	default:
		return fmt.Errorf("unknown symmetry %.40q: want general, symmetric, skew-symmetric or hermitian", kind)
	}
	return nil
}

func (h *header) parseSizes(fields [][]byte) error {
	names := []string{"rows", "columns", "entries"}
	if h.array {
		names = names[:2]
	}
	if len(fields) != len(names) {
		return fmt.Errorf("the size line must have %d fields (%s), but has %d",
			len(names), strings.Join(names, ", "), len(fields))
	}
	var sizes [3]int
	for i, name := range names {
		size, err := parseInt("the number of "+name, fields[i])
		if err != nil {
			return err
		}
		if size < 0 {
			return fmt.Errorf("the number of %s is negative: %d", name, size)
		}
		sizes[i] = size
	}
	n := sizes[0]
	h.order, h.entries = n, sizes[2]
	switch {
	case n != sizes[1]:
		return fmt.Errorf("the matrix is not square: %d rows, %d columns", n, sizes[1])
	case n == 0:
		return errors.New("the matrix has no rows")
	case !h.array && n > maxUnbackedOrder && n/2 > h.entries:
		return fmt.Errorf("order %d is too large for %d entries: most rows would be empty", n, h.entries)
	case !h.array:
	case n >= math.MaxInt/n:
		return fmt.Errorf("order %d is too large for an array", n)
	case h.symmetry == general:
		h.entries = n * n
	case h.symmetry == symmetric:
		h.entries = n * (n + 1) / 2
	default:
		h.entries = n * (n - 1) / 2
	}
	return nil
}
