package sparse

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

// maxLine bounds the memory that a file without line ends can take.
const maxLine = 1 << 20

const (
	gzipMagic     = "\x1f\x8b"
	bzip2Magic    = "BZh"
	byteOrderMark = "\xef\xbb\xbf"
	tarAdvice     = "this is a tar archive: unpack it (tar xf) and give the .mtx file inside"
	twiceAdvice   = "this is compressed twice: unpack it first"
	utf16Advice   = "this is UTF-16 text: save it as UTF-8 or ASCII"
)

// foreign lists files that are easily given by mistake, by their magic bytes.
var foreign = []struct {
	offset        int
	magic, advice string
}{
	{257, "ustar\x00", tarAdvice},
	{257, "ustar  \x00", tarAdvice},
	{0, "PK\x03\x04", "this is a zip archive: unpack it and give the .mtx file inside"},
	{0, "\xfd7zXZ\x00", "this is compressed with xz: unpack it first"},
	{0, "\x28\xb5\x2f\xfd", "this is compressed with zstd: unpack it first"},
	{0, gzipMagic, twiceAdvice},
	{0, bzip2Magic, twiceAdvice},
	{0, "\xff\xfe", utf16Advice},
	{0, "\xfe\xff", utf16Advice},
}

// lines reads a text file, plain or compressed, a line at a time.
type lines struct {
	name    string
	number  int // of the current line, from 1
	scanner *bufio.Scanner
}

// newLines returns the lines of r, which errors call name.
func newLines(name string, r io.Reader) (*lines, error) {
	l := &lines{name: name}
	text := bufio.NewReader(r)
	switch {
	case hasMagic(text, 0, gzipMagic):
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, l.readError(err)
		}
		text = bufio.NewReader(unzipped)
	case hasMagic(text, 0, bzip2Magic):
		text = bufio.NewReader(&sticky{Reader: bzip2.NewReader(text)})
	}
	for _, f := range foreign {
		if hasMagic(text, f.offset, f.magic) {
			return nil, l.errorf("%s", f.advice)
		}
	}
	if hasMagic(text, 0, byteOrderMark) {
		_, _ = text.Discard(len(byteOrderMark)) // can't fail: the bytes are buffered
	}
	l.scanner = bufio.NewScanner(text)
	l.scanner.Buffer(make([]byte, 64<<10), maxLine)
	l.scanner.Split(l.split)
	return l, nil
}

// sticky repeats a reader's first error, as hasMagic needs. The reader of bzip2 would go on to another.
type sticky struct {
	io.Reader
	err error
}

func (s *sticky) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.Reader.Read(p)
	}
	return n, s.err
}

// hasMagic reports whether magic comes offset bytes ahead in r. It leaves read
// errors for the scanner to meet again, on the line where they happen.
func hasMagic(r *bufio.Reader, offset int, magic string) bool {
	head, err := r.Peek(offset + len(magic))
	return err == nil && string(head[offset:]) == magic
}

// split is a [bufio.SplitFunc] for lines that end in LF, CRLF or CR.
func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, c := range data {
		switch {
		case c != '\n' && c != '\r':
		case c == '\r' && i+1 == len(data) && !atEOF:
			return 0, nil, nil // an LF may follow
		case bytes.HasPrefix(data[i:], []byte("\r\n")):
			return i + 2, data[:i], nil
		default:
			return i + 1, data[:i], nil
		}
	}
	// Half a line before a read error is dropped, or it would hide the error.
	if atEOF && len(data) > 0 && l.scanner.Err() == nil {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// next returns the next line, which is valid until the next call, or io.EOF.
func (l *lines) next() ([]byte, error) {
	if l.scanner.Scan() {
		l.number++
		return l.scanner.Bytes(), nil
	}
	if err := l.scanner.Err(); err != nil {
		l.number++
		return nil, l.readError(err)
	}
	return nil, io.EOF
}

// nextFields returns the fields of the next line that has any, or io.EOF. It
// reuses the storage of fields.
func (l *lines) nextFields(fields [][]byte) ([][]byte, error) {
	for {
		line, err := l.next()
		if err != nil {
			return nil, err
		}
		fields = appendFields(fields[:0], line)
		if len(fields) > 0 {
			return fields, nil
		}
	}
}

// appendFields appends the blank-separated words of line, up to any comment.
func appendFields(fields [][]byte, line []byte) [][]byte {
	for i := 0; i < len(line) && line[i] != '%'; {
		if isBlank(line[i]) {
			i++
			continue
		}
		start := i
		for i < len(line) && line[i] != '%' && !isBlank(line[i]) {
			i++
		}
		fields = append(fields, line[start:i])
	}
	return fields
}

func isBlank(c byte) bool {
	return c == ' ' || c == '\t' || c == '\f' || c == '\v'
}

// errorf returns an error that names the file and the current line.
func (l *lines) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", l.name, max(l.number, 1), fmt.Errorf(format, args...))
}

func (l *lines) readError(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return l.errorf("the compressed stream is truncated: %w", err)
	case errors.Is(err, bufio.ErrTooLong):
		return l.errorf("the line is longer than %d bytes", maxLine)
	default:
		return l.errorf("cannot read the file: %w", err)
	}
}
