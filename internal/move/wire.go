package move

import (
	"errors"
	"slices"
)

// AppendWords appends the description of a source part, less its base, for
// another process that has mapped its memory.
func (p *Part) AppendWords(words []int) []int {
	var values, ends []int
	if _, resident := p.Resident(); p.list != nil && !resident {
		values, ends = p.list.values, p.list.ends
	}
	words = append(words, p.At, p.Offset, p.Bytes, p.run, p.inner, len(p.dims), len(values), len(ends))
	for _, d := range p.dims {
		words = append(words, d.Extent, d.Stride)
	}
	return append(append(words, values...), ends...)
}

var errMalformed = errors.New("a peer sent a malformed description of its view")

// ParsePart is the inverse of AppendWords, and returns the words that are left.
func ParsePart(words []int) (Part, []int, error) {
	const fixed = 8
	if len(words) < fixed || slices.Min(words[:fixed]) < 0 || slices.Max(words[5:fixed]) > len(words) {
		return Part{}, nil, errMalformed
	}
	p := Part{At: words[0], Walk: Walk{Offset: words[1], Bytes: words[2], run: words[3], inner: words[4]}}
	dims, values, ends, words := words[5], words[6], words[7], words[fixed:]
	if len(words) < 2*dims+values+ends || p.run == 0 || p.inner > max(0, dims-1) || ends != 0 && ends != values {
		return Part{}, nil, errMalformed
	}
	for range dims {
		p.dims, words = append(p.dims, Dim{words[0], words[1]}), words[2:]
	}
	if values > 0 {
		p.list = &List{values: words[:values]}
	}
	if ends > 0 {
		p.list.ends = words[values:][:ends]
	}
	return p, words[values+ends:], nil
}

// Free releases the GPU copies of the lists of a path that ParsePart made.
func (p Path) Free() {
	for i := range p {
		if p[i].list != nil {
			p[i].list.Free()
		}
	}
}
