package sparse

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	generalBanner   = "%%MatrixMarket matrix coordinate real general\n"
	symmetricBanner = "%%MatrixMarket matrix coordinate real symmetric\n"
	skewBanner      = "%%MatrixMarket matrix coordinate real skew-symmetric\n"
	arrayBanner     = "%%MatrixMarket matrix array real general\n"

	sample = symmetricBanner + "3 3 5\n1 1 4\n2 1 -1\n2 2 5\n3 2 -2\n3 3 60\n"
)

// bzipped is sample, as the standard library has no writer of bzip2.
//
//go:embed testdata/sample.mtx.bz2
var bzipped string

var sampleRows = &Rows{
	N:     3,
	Start: []int{0, 2, 5, 7},
	Col:   []int64{0, 1, 0, 1, 2, 1, 2},
	Val:   []float64{4, -1, -1, 5, -2, -2, 60},
}

func readText(text string, part, parts int) (*Rows, error) {
	return read("a.mtx", strings.NewReader(text), values, part, parts)
}

func gzipped(t testing.TB, text string) string {
	t.Helper()
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}

func tarred(t testing.TB, format tar.Format) string {
	t.Helper()
	var b strings.Builder
	w := tar.NewWriter(&b)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "a/a.mtx", Size: int64(len(sample)), Format: format}))
	_, err := io.WriteString(w, sample)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}

// spellings returns files that all hold sampleRows.
func spellings(t testing.TB) map[string]string {
	t.Helper()
	with := func(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(sample) }
	return map[string]string{
		"plain":             sample,
		"CRLF":              with("\n", "\r\n"),
		"CR":                with("\n", "\r"),
		"byte-order mark":   byteOrderMark + sample,
		"upper case":        strings.ToUpper(sample),
		"lower case":        strings.ToLower(sample),
		"blank lines":       "\n \n" + with("\n", "\n\n\t\n"),
		"comment lines":     "%\n% MatrixMarket file\n" + with("\n", "\n  % 1 1 caf\xe9\n"),
		"trailing comments": with("\n", "% 7\n"),
		"long comment":      sample + strings.Repeat("%", 200_000),
		"tabs and spaces":   " " + with(" ", "\t  ", "\n", " \n\t"),
		"no last newline":   strings.TrimSuffix(sample, "\n"),
		"one percent sign":  sample[1:],
		"spaced banner":     with("%%", "%% "),
		"double":            with("real", "double"),
		"integer":           with("real", "integer"),
		"hermitian":         with("symmetric", "hermitian"),
		"upper triangle":    with("2 1 -1", "1 2 -1", "3 2 -2", "2 3 -2"),
		"mixed triangles":   with("2 1 -1", "1 2 -1"),
		"mixed, gzipped":    gzipped(t, with("2 1 -1", "1 2 -1")),
		"repeated entries":  with("3 3 5", "3 3 7", "2 1 -1", "2 1 2\n3 3 0\n2 1 -3"),
		"signs and zeros":   with("1 1 4", "+1 001 +4."),
		"Fortran":           with("60", "0.6D+02", "-1", "-10d-1", "-2", "-.2D1", " 4", " 0.4+001"),
		"gzip":              gzipped(t, byteOrderMark+sample),
		"bzip2":             bzipped,
		"two gzip members":  gzipped(t, sample[:60]) + gzipped(t, sample[60:]),
		"general, unsorted": generalBanner + "3 3 7\n3 3 60\n2 3 -2\n1 2 -1\n2 2 5\n3 2 -2\n2 1 -1\n1 1 4\n",
		"array":             arrayBanner + "3 3\n4\n-1\n0\n-1\n5\n-2\n0\n-2\n60\n",
		"symmetric array":   "%%MatrixMarket matrix array real symmetric\n3 3\n4\n-1\n0\n5\n-2\n60\n",
	}
}

func TestSpellingsGiveTheSameRows(t *testing.T) {
	for name, text := range spellings(t) {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "a.mtx")
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			got, err := ReadFile(path, 0, 1)
			require.NoError(t, err)
			assert.Equal(t, sampleRows, got)
		})
	}
}

func TestUnusualMatrices(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		want    [][]float64
		entries int
	}{
		"no entries":      {generalBanner + "2 2 0\n", [][]float64{{0, 0}, {0, 0}}, 0},
		"listed zero":     {generalBanner + "1 1 1\n1 1 0\n", [][]float64{{0}}, 1},
		"array by column": {arrayBanner + "2 2\n1\n2\n3\n4\n", [][]float64{{1, 3}, {2, 4}}, 4},
		"skew, upper":     {skewBanner + "2 2 2\n1 2 3\n2 2 0\n", [][]float64{{0, 3}, {-3, 0}}, 3},
		"huge values":     {generalBanner + "2 2 2\n1 2 1e308\n2 1 1e308\n", [][]float64{{0, 1e308}, {1e308, 0}}, 2},
		"bare exponent":   {generalBanner + "1 1 1\n1 1 -1.5-100\n", [][]float64{{-1.5e-100}}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			a, err := readText(c.text, 0, 1)
			require.NoError(t, err)
			assert.Equal(t, c.want, dense(a))
			assert.Len(t, a.Val, c.entries)
		})
	}
}

type fault struct {
	text  string
	line  int
	cause string
}

func faults(t testing.TB) map[string]fault {
	t.Helper()
	with := func(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(sample) }
	zipped := gzipped(t, sample)
	badSum := []byte(zipped)
	badSum[len(badSum)-8]++
	return map[string]fault{
		"empty":           {"", 1, "the file is empty"},
		"only comments":   {"% a\n% b\n", 2, "ends without a banner"},
		"no banner":       {"\n3 3 5\n", 2, `not a Matrix Market file: found "3 3 5"`},
		"short banner":    {with(" symmetric", ""), 1, "must name a format, a field and a symmetry"},
		"long banner":     {with("symmetric", "symmetric lower"), 1, `unexpected "lower" after the symmetry`},
		"vector":          {with("matrix", "vector"), 1, `holds a "vector"`},
		"bad format":      {with("coordinate", "csr"), 1, `unknown format "csr"`},
		"bad field":       {with("real", "quad"), 1, `unknown field "quad"`},
		"bad symmetry":    {with("symmetric", "lower"), 1, `unknown symmetry "lower"`},
		"pattern":         {with("real", "pattern"), 1, "pattern matrix has no values"},
		"complex":         {with("real", "complex"), 1, "complex matrices are not supported"},
		"no sizes":        {generalBanner + "%\n", 2, "ends before the size line"},
		"two sizes":       {with("3 3 5", "3 3"), 2, "must have 3 fields"},
		"three for array": {arrayBanner + "1 1 1\n1\n", 2, "must have 2 fields"},
		"not square":      {with("3 3 5", "3 4 5"), 2, "not square: 3 rows, 4 columns"},
		"no rows":         {generalBanner + "0 0 0\n", 2, "no rows"},
		"negative size":   {with("3 3 5", "3 3 -5"), 2, "entries is negative"},
		"size overflows":  {with("3 3 5", "3 3 99999999999999999999"), 2, "too large"},
		"absurd order":    {with("3 3 5", "2000000000 2000000000 5"), 2, "too large for 5 entries"},
		"absurd count":    {with("3 3 5", "2000000000 2000000000 2000000000"), 7, "after 5 of 2000000000"},
		"absurd array":    {arrayBanner + "9999999999 9999999999\n1\n", 2, "too large"},
		"large array":     {arrayBanner + "40000 40000\n1\n", 3, "after 1 of 1600000000"},
		"too few":         {with("3 3 5", "3 3 6"), 7, "truncated: it ends after 5 of 6 entries"},
		"too many":        {with("3 3 5", "3 3 4"), 7, "more entries than the 4"},
		"cut in an entry": {strings.TrimSuffix(sample, " 60\n"), 7, "truncated or broken"},
		"extra field":     {with("2 2 5", "2 2 5 0"), 5, "but this has 4"},
		"array in rows":   {arrayBanner + "2 2\n1 2\n3 4\n", 3, "one value on each line"},
		"row 0":           {with("1 1 4", "0 1 4"), 3, "row 0 is out of range: indices run from 1 to 3"},
		"column 4":        {with("2 2 5", "2 4 5"), 5, "column 4 is out of range"},
		"fractional row":  {with("2 2 5", "2.5 2 5"), 5, `row "2.5" is not an integer`},
		"word":            {with("60", "six"), 7, `value "six" is not a number`},
		"decimal comma":   {with("60", "6,5"), 7, "decimal point"},
		"cut exponent":    {with("60", "6.0D+"), 7, `"6.0D+" is not a number`},
		"difference":      {with("60", "6.0-1"), 7, "not a number"},
		"NaN":             {with("60", "NaN"), 7, "not finite"},
		"Inf":             {with("60", "-inf"), 7, "not finite"},
		"value overflows": {with("60", "1D999"), 7, `"1D999" is too large`},
		"sum overflows":   {generalBanner + "2 2 2\n2 1 1e308\n2 1 1e308\n", 4, "sum of the entries at (2, 1)"},
		"mirror":          {with("3 2 -2", "1 2 -1"), 6, "entry (1, 2) mirrors the one on line 4"},
		"skew mirror":     {skewBanner + "2 2 2\n1 2 3\n2 1 -3\n", 4, "mirrors the one on line 3"},
		"skew diagonal":   {skewBanner + "2 2 1\n2 2 3\n", 3, "must be zero"},
		"line in CRLF":    {with("\n", "\r\n\r\n", "60", "x"), 13, "not a number"},
		"line in CR":      {with("\n", "\r\r", "60", "x"), 13, "not a number"},
		"endless line":    {generalBanner + strings.Repeat("1", 2*maxLine), 2, "longer than"},
		"gzip checksum":   {string(badSum), 8, "invalid checksum"},
		"tar.gz":          {gzipped(t, tarred(t, tar.FormatGNU)), 1, "tar archive: unpack it"},
		"tar":             {tarred(t, tar.FormatUSTAR), 1, "tar archive: unpack it"},
		"bzip2 in gzip":   {gzipped(t, bzipped), 1, "compressed twice"},
		"bzip2 damaged":   {bzipped[:4] + "?" + bzipped[5:], 1, "bzip2 data invalid"},
		"gzip twice":      {gzipped(t, zipped), 1, "unpack it"},
		"UTF-16":          {"\xff\xfe%\x00%\x00", 1, "save it as UTF-8"},
	}
}

func TestEveryPartNamesTheLineAndCause(t *testing.T) {
	for name, f := range faults(t) {
		t.Run(name, func(t *testing.T) {
			_, whole := readText(f.text, 0, 1)
			require.ErrorContains(t, whole, f.cause)
			require.Regexp(t, fmt.Sprintf(`^a\.mtx:%d: `, f.line), whole.Error())
			for part := range 4 {
				_, err := readText(f.text, part, 4)
				require.EqualError(t, err, whole.Error())
			}
		})
	}
}

func TestCompressedCutAnywhere(t *testing.T) {
	for magic, zipped := range map[string]string{gzipMagic: gzipped(t, string(diagonalFile(100))), bzip2Magic: bzipped} {
		for n := len(magic); n < len(zipped); n++ {
			_, err := readText(zipped[:n], 0, 1)
			require.ErrorContains(t, err, "the compressed stream is truncated", "%d bytes", n)
		}
	}
}

// pipe is a file that can't be read twice.
type pipe struct{ io.Reader }

func (pipe) Seek(int64, int) (int64, error) { return 0, errors.ErrUnsupported }

func TestPipe(t *testing.T) {
	trickle := func(text string) (*Rows, error) {
		return read("a.mtx", pipe{iotest.OneByteReader(strings.NewReader(text))}, values, 0, 1)
	}
	a, err := trickle(sample)
	require.NoError(t, err)
	assert.Equal(t, sampleRows, a)

	_, err = trickle(strings.Repeat("\r\n", 1000) + "x")
	assert.ErrorContains(t, err, "a.mtx:1001: ", "a CRLF that spans two reads is one line end")

	_, err = trickle(spellings(t)["mixed triangles"])
	assert.ErrorContains(t, err, "a.mtx:6: the file is symmetric but has entries in both triangles")
}

func TestBadArguments(t *testing.T) {
	dir := t.TempDir()
	_, err := ReadFile(filepath.Join(dir, "absent.mtx"), 0, 1)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = ReadFile(dir, 0, 1)
	assert.ErrorContains(t, err, dir+":1: cannot read the file")
	_, err = ReadFile(dir, 2, 2)
	assert.EqualError(t, err, "sparse: there is no part 2 of 2")
}

func diagonalFile(n int) []byte {
	text := fmt.Appendf(nil, "%s%d %d %d\n", generalBanner, n, n, n)
	for i := 1; i <= n; i++ {
		text = fmt.Appendf(text, "%d %d %.16e\n", i, i, 1/float64(i))
	}
	return text
}

func TestNoAllocationForEachLine(t *testing.T) {
	text := strings.ReplaceAll(string(diagonalFile(20_000)), "e-", "D-")
	allocations := testing.AllocsPerRun(1, func() {
		_, err := readText(text, 0, 1)
		require.NoError(t, err)
	})
	assert.Less(t, allocations, 200.0)
}

func BenchmarkRead(b *testing.B) {
	text := diagonalFile(200_000)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := read("a.mtx", bytes.NewReader(text), values, 0, 4); err != nil {
			b.Fatal(err)
		}
	}
}
