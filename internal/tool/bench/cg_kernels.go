package bench

import (
	_ "embed"

	"gonum.org/v1/gonum/floats"
)

//go:embed cg.ptx
var cgPTX string

// A rank's scalars: its share of a dot product, and all ranks' p.q, r.z, and r.z of the iteration before.
const (
	cgShare = iota
	cgPQ
	cgRZ
	cgOldRZ
	cgScalars
)

// cgArrays is a rank's arrays, with I for those of int32 and F for those of float64. Its ghosts are the end of p.
// With addresses it is the Arrays of cg.cu.
type cgArrays[I, F any] struct {
	n, ghosts                                       int
	start, col                                      I
	val, diagonal, x, r, z, p, q, partials, scalars F
}

type cgSlices = cgArrays[[]int32, []float64]

// convertArrays returns the same arrays in another form.
func convertArrays[I, F, J, G any](a cgArrays[I, F], ints func(I) J, reals func(F) G) cgArrays[J, G] {
	return cgArrays[J, G]{
		a.n, a.ghosts, ints(a.start), ints(a.col), reals(a.val), reals(a.diagonal),
		reals(a.x), reals(a.r), reals(a.z), reals(a.p), reals(a.q), reals(a.partials), reals(a.scalars),
	}
}

// cgKernel is a kernel of cg.cu, and the same for the CPU.
type cgKernel struct {
	name     string
	onCPU    func(a *cgSlices)
	oneBlock bool
}

var (
	cgMultiply = cgKernel{name: "bench_cg_multiply", onCPU: func(a *cgSlices) {
		start, col, val, p, q := a.start[:a.n+1], a.col, a.val, a.p, a.q[:a.n]
		for i := range q {
			sum, row := 0.0, val[start[i]:start[i+1]]
			for k, j := range col[start[i]:][:len(row)] {
				sum += row[k] * p[j]
			}
			q[i] = sum
		}
	}}
	cgDotPQ = cgKernel{name: "bench_cg_dot_pq", onCPU: func(a *cgSlices) { a.partials[0] = floats.Dot(a.p[:a.n], a.q) }}
	cgDotRZ = cgKernel{name: "bench_cg_dot_rz", onCPU: func(a *cgSlices) { a.partials[0] = floats.Dot(a.r, a.z) }}
	cgTotal = cgKernel{name: "bench_cg_total", oneBlock: true, onCPU: func(a *cgSlices) { a.scalars[cgShare] = a.partials[0] }}
	cgStep  = cgKernel{name: "bench_cg_step", onCPU: func(a *cgSlices) {
		alpha := ratio(a.scalars[cgRZ], a.scalars[cgPQ])
		floats.AddScaled(a.x, alpha, a.p[:a.n])
		floats.AddScaled(a.r, -alpha, a.q)
		floats.DivTo(a.z, a.r, a.diagonal)
		a.scalars[cgOldRZ] = a.scalars[cgRZ]
	}}
	cgTurn = cgKernel{name: "bench_cg_turn", onCPU: func(a *cgSlices) {
		floats.AddScaledTo(a.p[:a.n], a.z, ratio(a.scalars[cgRZ], a.scalars[cgOldRZ]), a.p[:a.n])
	}}

	cgKernels = []cgKernel{cgMultiply, cgDotPQ, cgDotRZ, cgTotal, cgStep, cgTurn}
)

// ratio returns a step of CG. That is 0 in the first iteration, and once the residual is so small that it would soon underflow.
func ratio(a, b float64) float64 {
	const tiny = 1e-100
	if a > tiny && b > tiny {
		return a / b
	}
	return 0
}
