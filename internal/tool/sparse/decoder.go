package sparse

import (
	"errors"
	"fmt"
	"io"
)

// decoder streams the entries of a Matrix Market file as they are listed.
type decoder struct {
	*lines
	header
	row, col int // of an array's next value
}

// newDecoder reads the header of r, which errors call name.
func newDecoder(name string, r io.Reader, want need) (*decoder, error) {
	l, err := newLines(name, r)
	if err != nil {
		return nil, err
	}
	h, err := readHeader(l, want)
	if err != nil {
		return nil, err
	}
	d := &decoder{lines: l, header: h}
	d.row = d.topRow(0)
	return d, nil
}

// each reads to the end of the file and calls visit for every entry but an
// array's zeros. It stops at the first error, adding the line to one from visit.
func (d *decoder) each(visit func(entry) error) error {
	var fields [][]byte
	for count := 0; ; count++ {
		var err error
		fields, err = d.nextFields(fields)
		switch {
		case errors.Is(err, io.EOF) && count == d.entries:
			return nil
		case errors.Is(err, io.EOF):
			return d.errorf("the file is truncated: it ends after %d of %d entries", count, d.entries)
		case err != nil:
			return err
		case count == d.entries:
			return d.errorf("there are more entries than the %d that the size line gives", d.entries)
		}

		var e entry
		if d.array {
			e, err = d.arrayEntry(fields)
		} else {
			e, err = d.coordinateEntry(fields)
		}
		if err == nil && (!d.array || e.val != 0) {
			err = visit(e)
		}
		if err != nil {
			return d.errorf("%w", err)
		}
	}
}

func (d *decoder) coordinateEntry(fields [][]byte) (e entry, err error) {
	names := [...]string{"row, column", "row, column, value", "row, column, real part, imaginary part"}[d.numbers]
	switch want := 2 + d.numbers; {
	case len(fields) < want:
		return e, fmt.Errorf("the entry is truncated or broken: it has %d of %d fields (%s)", len(fields), want, names)
	case len(fields) > want:
		return e, fmt.Errorf("an entry must have %d fields (%s), but this has %d", want, names, len(fields))
	}
	e.row, err = parseIndex("row", fields[0], d.order)
	if err != nil {
		return e, err
	}
	e.col, err = parseIndex("column", fields[1], d.order)
	if err != nil {
		return e, err
	}
	e.val, err = valueOf(fields[2:])
	if err != nil {
		return e, err
	}
	if d.symmetry == skew && e.row == e.col && e.val != 0 {
		return e, fmt.Errorf("the diagonal of a skew-symmetric matrix must be zero, but this entry is %g", e.val)
	}
	return e, nil
}

func (d *decoder) arrayEntry(fields [][]byte) (entry, error) {
	if len(fields) != d.numbers {
		form := [...]string{1: "", 2: ", as 2 numbers"}[d.numbers]
		return entry{}, fmt.Errorf("an array must have one value on each line%s, but this has %d", form, len(fields))
	}
	val, err := valueOf(fields)
	e := entry{d.row, d.col, val}
	d.row++
	if d.row == d.order {
		d.col++
		d.row = d.topRow(d.col)
	}
	return e, err
}

// valueOf parses the numbers of a value. Of a complex one it returns a part, which is zero only if both are.
func valueOf(numbers [][]byte) (value float64, err error) {
	for _, number := range numbers {
		part, err := parseValue(number)
		if err != nil {
			return 0, err
		}
		if value == 0 {
			value = part
		}
	}
	return value, nil
}

// topRow returns the first row that an array lists in a column.
func (d *decoder) topRow(col int) int {
	switch d.symmetry {
	case symmetric:
		return col
	case skew:
		return col + 1
	default:
		return 0
	}
}
