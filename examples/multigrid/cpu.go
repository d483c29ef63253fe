package main

import "iter"

// cpuKernels is the kernels in plain Go.
type cpuKernels struct{}

func (cpuKernels) Relax(out, u, f array, b block, keep, weight float64) error {
	return onHost(func(a [][]float64) { relax(b, keep, weight, a[0], a[1], a[2]) }, out, u, f)
}

func (cpuKernels) Restrict(f, u, r array, n nesting) error {
	return onHost(func(a [][]float64) { restrict(n, a[0], a[1], a[2]) }, f, u, r)
}

func (cpuKernels) Prolong(fine, coarse array, n nesting) error {
	return onHost(func(a [][]float64) { prolong(n, a[0], a[1]) }, fine, coarse)
}

func (cpuKernels) Close() error { return nil }

// onHost calls a loop with the memory of some views.
func onHost(loop func([][]float64), views ...array) (err error) {
	arrays := make([][]float64, len(views))
	for i, v := range views {
		arrays[i], err = v.Data()
		if err != nil {
			return err
		}
	}
	loop(arrays)
	return nil
}

// at returns where a point is in a padded block. Ghosts are at -1 and at the extent.
func (b block) at(x, y, z int) int { return ((x+1)*(b[1]+2)+y+1)*(b[2]+2) + z + 1 }

// all yields the block's own points, each after where it is.
func (b block) all() iter.Seq2[int, [3]int] {
	return func(yield func(int, [3]int) bool) {
		for row := range b[0] * b[1] {
			x, y := row/b[1], row%b[1]
			for z := range b[2] {
				if !yield(b.at(x, y, z), [3]int{x, y, z}) {
					return
				}
			}
		}
	}
}

func relax(b block, keep, weight float64, out, u, f []float64) {
	sx, sy := (b[1]+2)*(b[2]+2), b[2]+2
	for i := range b.all() {
		out[i] = keep*u[i] + weight*(f[i]-6*u[i]+u[i-sx]+u[i+sx]+u[i-sy]+u[i+sy]+u[i-1]+u[i+1])
	}
}

func restrict(n nesting, f, u, r []float64) {
	for i, p := range n.coarse.all() {
		sum := 0.0
		for k := range 27 {
			x, y, z := k/9-1, k/3%3-1, k%3-1
			weight := 8 >> (x*x + y*y + z*z)
			sum += float64(weight) * r[n.fine.at(2*p[0]+n.offset[0]+x, 2*p[1]+n.offset[1]+y, 2*p[2]+n.offset[2]+z)]
		}
		f[i], u[i] = sum/16, 0 // the weights add up to 64, and h² is 4 times as large
	}
}

func prolong(n nesting, fine, coarse []float64) {
	for i, p := range n.fine.all() {
		sum := 0.0
		for k := range 8 { // along each axis, the coarse point at or before this one, and that at or after it
			sum += coarse[n.coarse.at((p[0]-n.offset[0]+k/4)>>1, (p[1]-n.offset[1]+k/2%2)>>1, (p[2]-n.offset[2]+k%2)>>1)]
		}
		fine[i] += sum / 8
	}
}
