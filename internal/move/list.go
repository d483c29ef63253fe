package move

import (
	"math"
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/kernels"
)

// List is a sequence of numbers that never changes. It is copied to a GPU when
// a kernel there first needs it.
type List struct {
	// values holds the numbers or, if there are ends, for each run of consecutive
	// numbers its first number less its first position.
	values []int
	ends   []int // the position at which each run ends

	// unsorted is a fold's slots in the order of its array, if these are the same ones sorted,
	// and order is then the list of its items that goes with these.
	unsorted, order *List
	// groups, if not nil, says that these are the owners of a Share, and has its items as the host sums them.
	groups *elem.Groups

	// resident, if it has a context, is where the list was made. Then values and
	// ends are nil until a download.
	resident Resident

	mu     sync.Mutex
	copies []deviceList
}

type deviceList struct {
	ctx    *gpu.Context
	buffer *gpu.Buffer
	walk   kernels.Walk // only the fields of the lookup
}

// at returns the number at a position, and how many from there on are known to
// be consecutive. The hint makes ascending positions cheap.
func (l *List) at(i int, hint *int) (number, consecutive int) {
	if l.ends == nil {
		return l.values[i], 1
	}
	run := *hint
	if run+1 < len(l.ends) && i >= l.ends[run] {
		run++
	}
	if i >= l.ends[run] || run > 0 && i < l.ends[run-1] {
		run = sort.SearchInts(l.ends, i+1)
	}
	*hint = run
	return l.values[run] + i, l.ends[run] - i
}

// on returns the list as the kernels of a pool's context read it. Ranks of one context share a copy.
func (l *List) on(pool *gpu.Pool) (kernels.Walk, error) {
	if r := l.resident; r.Ctx != nil && r.Ctx.Same(pool.Context()) {
		return r.walk(), nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.copies {
		if l.copies[i].ctx.Same(pool.Context()) {
			return l.copies[i].walk, nil
		}
	}
	if err := l.download(); err != nil {
		return kernels.Walk{}, err
	}
	data, lookup := l.encode()
	buffer, err := pool.Get(gpu.OnDevice, len(data))
	if err != nil {
		return kernels.Walk{}, err
	}
	if err := pool.Context().Write(buffer.Dev, data); err != nil {
		buffer.Release()
		return kernels.Walk{}, err
	}
	list := uint64(buffer.Dev)
	walk := kernels.Walk{Lookup: lookup, List: list, Ends: list + 8*uint64(len(l.values)), Runs: uint32(len(l.ends))}
	l.copies = append(l.copies, deviceList{pool.Context(), buffer, walk})
	return walk, nil
}

func (l *List) encode() ([]byte, kernels.Lookup) {
	if l.ends != nil {
		return Bytes(slices.Concat(l.values, l.ends)), kernels.Runs
	}
	if slices.Max(l.values) > math.MaxUint32 {
		return Bytes(l.values), kernels.List64
	}
	narrow := make([]uint32, len(l.values))
	for i, v := range l.values {
		narrow[i] = uint32(v)
	}
	return Bytes(narrow), kernels.List32
}

// Free releases the copies on GPUs, which no queued work may still use.
func (l *List) Free() {
	l.mu.Lock()
	copies := l.copies
	l.copies = nil
	l.mu.Unlock()
	for _, c := range copies {
		c.buffer.Release()
	}
}

// Bytes returns the memory of a slice whose elements hold no pointers.
func Bytes[T any](s []T) []byte {
	return gpu.AddrOf(s).Bytes(len(s) * int(unsafe.Sizeof(*new(T))))
}
