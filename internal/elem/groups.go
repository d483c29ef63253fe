package elem

import (
	"slices"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/sys/cache"
)

// Groups is sets of the items of an array, with those of one size side by side.
type Groups struct {
	Classes []Class
	// Members holds each group's items, in combining order.
	Members []uint32
}

// Class is a number of groups of one size.
type Class struct{ Size, Count int }

// Append adds a group.
func (g *Groups) Append(first int, others []int) {
	if last := len(g.Classes) - 1; last < 0 || g.Classes[last].Size != 1+len(others) {
		g.Classes = append(g.Classes, Class{Size: 1 + len(others)})
	}
	g.Classes[len(g.Classes)-1].Count++
	g.Members = append(g.Members, uint32(first))
	for _, other := range others {
		g.Members = append(g.Members, uint32(other))
	}
}

// Sum sets each member, an item of so many bytes, to the sum of its group. It reports false for a kind that it has no loop for.
func (g *Groups) Sum(k Kind, items Cursor, bytes int) bool {
	switch k { //nolint:exhaustive // sums of integers are rare
	case Float32, Complex64:
		sumGroups[float32](g, items, bytes)
	case Float64, Complex128:
		sumGroups[float64](g, items, bytes)
	default:
		return false
	}
	return true
}

func sumGroups[T float](g *Groups, items Cursor, bytes int) {
	rest := g.Members
	for _, class := range g.Classes {
		members := rest[:class.Size*class.Count]
		rest = rest[len(members):]
		for at := 0; at < bytes; at += int(unsafe.Sizeof(T(0))) {
			values := Cursor{unsafe.Add(items.At, at), items.Step}
			switch class.Size {
			case 2: // the faces of a mesh
				for some := range slices.Chunk(members, 2*aheadPairs) {
					values.fetchAfter(some[1], some[len(some)-1])
					sumTwos[T](values, some)
				}
			case 4: // and the edges of its hexahedra
				sumFours[T](values, members)
			default:
				sumAny[T](values, members, class.Size)
			}
		}
	}
}

// The processor prefetches only within a page, so every aheadPairs the sum prefetches what lies aheadBytes further on.
const aheadPairs, aheadBytes = 32, 8 << 10

// fetchAfter prefetches as many lines as lie between two members, unless those are far apart or descend.
func (c Cursor) fetchAfter(first, last uint32) {
	if lines := (int(last)-int(first))*c.Step/cache.Line + 1; lines > 0 && lines <= 2*aheadPairs {
		cache.Fetch(uintptr(c.At)+uintptr(int(first)*c.Step+aheadBytes), cache.Line, lines)
	}
}

func member[T float](c Cursor, i uint32) *T { return (*T)(unsafe.Add(c.At, int(i)*c.Step)) }

func sumTwos[T float](c Cursor, members []uint32) {
	for i := 1; i < len(members); i += 2 {
		a, b := member[T](c, members[i-1]), member[T](c, members[i])
		sum := *a + *b
		*a, *b = sum, sum
	}
}

func sumFours[T float](c Cursor, members []uint32) {
	for i := 3; i < len(members); i += 4 {
		a, b, d, e := member[T](c, members[i-3]), member[T](c, members[i-2]), member[T](c, members[i-1]), member[T](c, members[i])
		sum := *a + *b + *d + *e
		*a, *b, *d, *e = sum, sum, sum, sum
	}
}

func sumAny[T float](c Cursor, members []uint32, size int) {
	for ; len(members) > 0; members = members[size:] {
		sum := *member[T](c, members[0])
		for _, i := range members[1:size] {
			sum += *member[T](c, i)
		}
		for _, i := range members[:size] {
			*member[T](c, i) = sum
		}
	}
}
