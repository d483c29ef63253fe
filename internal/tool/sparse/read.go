package sparse

import (
	"fmt"
	"io"
	"os"
)

// ReadFile returns one part's rows (see [Share]) of the square matrix in a
// Matrix Market file, plain or compressed with gzip or bzip2.
//
// The format may be coordinate or array; the field real, double or integer; and
// the symmetry general, symmetric, skew-symmetric or hermitian, with the
// implied entries filled in. Letter case, line ends, a UTF-8 byte-order mark,
// blank lines, comments and Fortran exponents make no difference. Repeated
// entries are summed. Zeros listed by coordinate are kept; an array's are not.
//
// ReadFile keeps only the part's rows but checks the whole file, so every part
// fails alike, with an error of the form "path:line: cause". It refuses pattern
// and complex matrices, values that aren't finite, a symmetric file that lists
// both (i, j) and (j, i), and an order of millions with most rows empty.
//
// A symmetric file may use either triangle. If it uses both, finding out
// whether it is ambiguous takes a second pass and memory for all its entries.
func ReadFile(path string, part, parts int) (*Rows, error) {
	return readFile(path, values, part, parts)
}

// ReadStructure is ReadFile for a caller that needs no values, so Val is nil. It also
// takes pattern and complex matrices, and symmetric ones that list an entry's mirror image.
func ReadStructure(path string, part, parts int) (*Rows, error) {
	return readFile(path, structure, part, parts)
}

// need is what a caller wants of a matrix.
type need int

const (
	values need = iota
	structure
)

func readFile(path string, want need, part, parts int) (*Rows, error) {
	if part < 0 || part >= parts {
		return nil, fmt.Errorf("sparse: there is no part %d of %d", part, parts)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // nothing was written
	return read(path, f, want, part, parts)
}

// read is readFile for an open file, which errors call name.
func read(name string, r io.ReadSeeker, want need, part, parts int) (*Rows, error) {
	d, err := newDecoder(name, r, want)
	if err != nil {
		return nil, err
	}
	lo, hi := Share(d.order, part, parts)
	var (
		kept    []entry
		clashes clashWatch
	)
	keep := func(e entry) {
		if lo <= e.row && e.row < hi {
			kept = append(kept, e)
		}
	}
	err = d.each(func(e entry) error {
		clashes.see(d, e)
		keep(e)
		switch {
		case e.row == e.col:
		case d.symmetry == symmetric:
			keep(entry{e.col, e.row, e.val})
		case d.symmetry == skew:
			keep(entry{e.col, e.row, -e.val})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if want == structure {
		rows := assemble(d.order, lo, hi, kept)
		rows.Val = nil
		return rows, nil
	}
	if err := clashes.check(name, r); err != nil {
		return nil, err
	}
	return assemble(d.order, lo, hi, kept), nil
}
