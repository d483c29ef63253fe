// Package sparse supplies the matrices that the examples and benchmarks solve.
//
// A matrix is split by rows into consecutive parts, one for each rank (see
// [Share]). Each rank gets its own part, from a Matrix Market file with
// [ReadFile] or from a formula with [Poisson], without talking to the others.
package sparse

import (
	"fmt"
	"math/bits"
)

// Rows holds rows First up to First+len(Start)-1 of a square matrix, in
// compressed sparse row form. Rows and columns count from 0.
type Rows struct {
	// N is the order of the whole matrix.
	N int
	// First is the global index of the first row held.
	First int
	// Start has one element more than there are rows: the entries of row
	// First+i are those of Col and Val from Start[i] up to Start[i+1].
	Start []int
	// Col holds each entry's global column, strictly ascending within a row.
	Col []int64
	// Val holds each entry's value. It is nil after [ReadStructure].
	Val []float64
}

// Share returns the rows, lo up to but not including hi, that a part owns when
// n rows are split into parts: n*part/parts and n*(part+1)/parts, computed
// without overflow. It panics unless n >= 0 and 0 <= part < parts.
func Share(n, part, parts int) (lo, hi int) {
	if n < 0 || part < 0 || part >= parts {
		panic(fmt.Sprintf("sparse: Share: there is no part %d of %d for %d rows", part, parts, n))
	}
	return mulDiv(n, part, parts), mulDiv(n, part+1, parts)
}

// mulDiv returns a*b/c for a >= 0 and 0 <= b <= c.
func mulDiv(a, b, c int) int {
	hi, lo := bits.Mul(uint(a), uint(b))
	q, _ := bits.Div(hi, lo, uint(c))
	return int(q)
}
