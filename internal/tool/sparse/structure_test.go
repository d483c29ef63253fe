package sparse

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func structureOf(text string, part, parts int) (*Rows, error) {
	return read("a.mtx", strings.NewReader(text), structure, part, parts)
}

func TestEveryFieldHasAStructure(t *testing.T) {
	const banner = "%%MatrixMarket matrix "
	files := spellings(t)
	files["pattern"] = banner + "coordinate pattern symmetric\n3 3 5\n1 1\n2 1\n2 2\n3 2\n3 3\n"
	files["pattern, general and repeated"] = banner + "coordinate pattern general\n3 3 8\n1 1\n2 1\n1 2\n2 2\n3 2\n2 3\n3 3\n1 2\n"
	files["both triangles"] = banner + "coordinate pattern symmetric\n3 3 6\n1 1\n2 1\n1 2\n2 2\n3 2\n3 3\n"
	files["complex"] = banner + "coordinate complex hermitian\n3 3 5\n1 1 4 0\n2 1 0 1\n2 2 5 0\n3 2 0 0\n3 3 6 0\n"
	files["complex array"] = banner + "array complex symmetric\n3 3\n4 0\n0 1\n0 0\n5 5\n-1 0\n6 0\n"
	for name, text := range files {
		got, err := structureOf(text, 0, 1)
		require.NoError(t, err, name)
		assert.Equal(t, &Rows{N: 3, Start: sampleRows.Start, Col: sampleRows.Col}, got, name)
		got, err = structureOf(text, 1, 3)
		require.NoError(t, err, name)
		assert.Equal(t, &Rows{N: 3, First: 1, Start: []int{0, 3}, Col: []int64{0, 1, 2}}, got, name)
	}
}

func TestAStructureIsCheckedToo(t *testing.T) {
	for text, want := range map[string]string{
		"coordinate pattern general\n2 2 1\n1 1 1\n":     ":3: an entry must have 2 fields (row, column), but this has 3",
		"coordinate pattern general\n2 2 1\n1 3\n":       ":3: column 3 is out of range",
		"coordinate pattern general\n2 2 2\n1 1\n":       "the file is truncated",
		"coordinate complex general\n2 2 1\n1 1 1\n":     "it has 3 of 4 fields (row, column, real part, imaginary part)",
		"coordinate complex general\n2 2 1\n1 1 1 one\n": `:3: value "one" is not a number`,
		"array complex general\n1 1\n1\n":                ":3: an array must have one value on each line, as 2 numbers, but this has 1",
		"array pattern general\n1 1\n":                   ":1: an array cannot be a pattern",
	} {
		_, err := structureOf("%%MatrixMarket matrix "+text, 0, 1)
		assert.ErrorContains(t, err, want)
	}
}
