package endpoint

import (
	"strings"

	"github.com/ferrycomm/ferry/internal/fault"
)

// Name is a public call, in a form that fits in a header. The zero Name is Ferry's own.
type Name uint16

// What sets a call apart besides its row of the table.
const (
	// Reversed is a call on a plan's reverse.
	Reversed Name = 1 << (15 - iota)
	// ByMPI is a reduction that is handed to MPI.
	ByMPI
)

// The low bits of a Name are its column of the table, and the next ones its row.
const columnBits = 4

// calls has a row for each call that ranks make together. Ranks may mix the forms within a row.
var calls = [...][]string{
	{""},
	{"comm: Send", "comm: Isend", "comm: Recv", "comm: Irecv", "comm: Probe"},
	{"comm: Barrier", "comm: Agree"},
	{"comm: Dup", "comm: Split", "comm: SplitByNode"},
	{"comm: MPIHandle"},
	{"comm: Bcast", "comm: BcastValue"},
	{"comm: Gather", "comm: Gatherv", "comm: GathervAt", "comm: GatherValue"},
	{"comm: Scatter", "comm: Scatterv", "comm: ScattervAt"},
	{"comm: Allgather", "comm: Allgatherv", "comm: AllgathervAt", "comm: AllgatherValue"},
	{"comm: Alltoall", "comm: Alltoallv", "comm: AlltoallvAt"},
	{"comm: Ialltoallv", "comm: IalltoallvAt"},
	{"comm: Allreduce", "comm: Iallreduce", "comm: AllreduceValue", "comm: AllreduceFunc", "comm: IallreduceFunc", "comm: AllreduceValueFunc"},
	{"comm: AllreduceTask"},
	{"comm: Task.Enqueue", "comm: Task.EnqueueWait"},
	{"comm: Reduce", "comm: ReduceFunc"},
	{"comm: Scan", "comm: ScanFunc", "comm: ScanValue"},
	{"comm: Exscan", "comm: ExscanFunc", "comm: ExscanValue"},
	{"comm: ReduceScatter"},
	{"comm: GatherNew"},
	{"comm: AllgatherNew"},
	{"distributor: Do", "distributor: Start", "distributor: DoAll", "distributor: StartAll", "distributor: Apply", "distributor: FetchAndOp"},
	{"distributor: Bind", "distributor: BindAll"},
	{"distributor: Exchange.Start"},
	{"distributor: NewTask"},
	{"distributor: FromSends", "distributor: FromSendsView"},
	{"distributor: FromCounts"},
	{"distributor: FromSendsAndRecvs"},
	{"distributor: FromRecvs"},
	{"distributor: FromRecvsView"},
	{"distributor: FromIDs"},
	{"distributor: FromBoxes"},
	{"distributor: FromEdges", "distributor: FromEdgesView"},
	{"distributor: Edges"},
	{"distributor: Spread"},
	{"distributor: FromKeys"},
	{"distributor: FromShared"},
	{"distributor: Number"},
	{"distributor: Concat"},
	{"distributor: ConcatDst"},
	{"distributor: Migrate"},
	{"distributor: Expand", "distributor: ExpandView"},
	{"distributor: ExpandKnown"},
	{"distributor: RestrictDst", "distributor: RestrictDstBoxes"},
	{"distributor: RestrictSrc", "distributor: RestrictSrcBoxes"},
	{"distributor: Then"},
	{"halo: New"},
	{"patch: Fill"},
	{"patch: Copy"},
	{"patch: Shared"},
	{"transpose: New"},
	{"transpose: FromBlocks"},
	{"transpose: TimePencils"},
	{"partition: Even"},
	{"partition: ByCount"},
	{"partition: ByWeight"},
	{"partition: BySplitter"},
	{"partition: BySplitterFunc"},
	{"partition: ByIndex"},
	{"partition: Index"},
	{"partition: Sort"},
	{"partition: SortFunc"},
	{"partition: ByKey"},
	{"partition: ByKeyIndex"},
	{"partition: ByKeySplitter"},
	{"partition: ByKeyFunc"},
	{"a constructor"}, // where the ranks of another language check its arguments
}

var names = func() map[string]Name {
	all := map[string]Name{}
	for row, forms := range calls {
		for column, text := range forms {
			all[text] = Name(row<<columnBits | column)
		}
	}
	return all
}()

// NameOf returns the Name of a call in the table, such as "comm: Bcast".
func NameOf(text string) Name {
	name, known := names[text]
	if !known {
		panic("endpoint: " + text + " is not in the table of calls")
	}
	return name
}

// Text returns what goes before the call's errors. It is the inverse of NameOf.
func (n Name) Text() string {
	row, column := int(n&^(Reversed|ByMPI))>>columnBits, int(n)%(1<<columnBits)
	if row >= len(calls) || column >= len(calls[row]) {
		return "an unknown call"
	}
	return calls[row][column]
}

// String returns the call as errors cite it: "distributor.Do on the plan's reverse".
func (n Name) String() string {
	text := strings.Replace(n.Text(), ": ", ".", 1)
	switch {
	case n&Reversed != 0:
		return text + " on the plan's reverse"
	case n&ByMPI != 0:
		return text + " by MPI's own sum"
	}
	return text
}

// Row returns the Name that stands for all the forms of the call.
func (n Name) Row() Name { return n >> columnBits << columnBits }

// Mismatch returns the error of a rank that is in another call than this one.
func Mismatch(rank int, theirs Name, me int, mine Name) error {
	err := fault.New(fault.ErrMismatch, "it calls %v, but rank %d calls %v", theirs, me, mine)
	return fault.WithSeverity(fault.At(rank, err), fault.Absent)
}
