package bench

// hexes is a mesh of hexahedra of order 7, with so many along each axis. Each keeps its own 8^3 points,
// and the ranks share the elements evenly in row-major order. It must match bench/peers/hexes.c.
type hexes struct {
	elements [3]int
	ranks    int
}

const (
	hexOrder  = 7
	hexSide   = hexOrder + 1
	hexPoints = hexSide * hexSide * hexSide
)

// first returns the first element of a rank.
func (h hexes) first(rank int) int { return product(h.elements[:]) * rank / h.ranks }

// items returns the number of a rank's points.
func (h hexes) items(rank int) int { return (h.first(rank+1) - h.first(rank)) * hexPoints }

// id numbers the point of the whole mesh that a rank's item stands for.
func (h hexes) id(rank, item int) (id int) {
	element, point, stride := h.first(rank)+item/hexPoints, item%hexPoints, 1
	for axis := 2; axis >= 0; axis-- {
		n := h.elements[axis]
		id += (element%n*hexOrder + point%hexSide) * stride
		element, point, stride = element/n, point/hexSide, stride*(n*hexOrder+1)
	}
	return id
}

// distinct returns the number of IDs.
func (h hexes) distinct() int { return h.id(h.ranks-1, h.items(h.ranks-1)-1) + 1 }

func (h hexes) ids(rank int) []int64 {
	ids := make([]int64, h.items(rank))
	for i := range ids {
		ids[i] = int64(h.id(rank, i))
	}
	return ids
}

// sums returns what a rank's items hold once each has the sum of all copies' values.
func (h hexes) sums(rank, salt int) contents[float64] {
	sums := make([]float64, h.distinct())
	for r := range h.ranks {
		for i := range h.items(r) {
			sums[h.id(r, i)] += value(r, i, salt)
		}
	}
	return each(func(i int) float64 { return sums[h.id(rank, i)] })
}
