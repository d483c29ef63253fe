package mpi

import "fmt"

// ABI is one of the binary interfaces that MPI libraries have.
type ABI uint8

// The supported ABIs.
const (
	OpenMPI  ABI = iota + 1 // Open MPI 4 and 5
	MPICH                   // MPICH, Intel MPI, Cray MPICH and MVAPICH
	Standard                // the standard ABI of MPI 5
)

// String returns the ABI's name, for messages.
func (a ABI) String() string {
	switch a {
	case OpenMPI:
		return "Open MPI"
	case MPICH:
		return "MPICH"
	case Standard:
		return "MPI 5 standard"
	}
	return fmt.Sprintf("ABI(%d)", uint8(a))
}

// Type is the element type of a reduction.
type Type uint8

// The element types.
const (
	Int8 Type = iota
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	numTypes
)

// Op is the operation of a reduction.
type Op uint8

// The operations. And, Or and Xor are bitwise.
const (
	Sum Op = iota
	Prod
	Min
	Max
	And
	Or
	Xor
	numOps
)

// Values that all ABIs share.
const (
	undefined      = -32766 // MPI_UNDEFINED
	maxErrorString = 512    // at least MPI_MAX_ERROR_STRING
	maxVersion     = 8192   // at least MPI_MAX_LIBRARY_VERSION_STRING
	statusWords    = 8      // int32s that hold any MPI_Status
)

// predefined lists the predefined handles, as values or as the symbols whose addresses they are.
type predefined[H uintptr | string] struct {
	world, self, commNull  H
	errorsReturn, infoNull H
	byteType               H
	types                  [numTypes]H
	ops                    [numOps]H
}

// all returns every handle, in an order that is the same for any H.
func (p *predefined[H]) all() []*H {
	all := []*H{&p.world, &p.self, &p.commNull, &p.errorsReturn, &p.infoNull, &p.byteType}
	for i := range p.types {
		all = append(all, &p.types[i])
	}
	for i := range p.ops {
		all = append(all, &p.ops[i])
	}
	return all
}

// table holds what mpi.h would say for one ABI.
type table struct {
	sonames []string

	handles predefined[uintptr]
	symbols *predefined[string] // if set, loading fills in handles from it

	// The conversions of a communicator to and from an integer; empty where it is one already.
	commToInt, commFromInt string

	inPlace   int
	anySource int
	tagUB     int

	threadSerialized, threadMultiple int

	statusSource, statusTag int // offsets in MPI_Status, in bytes
}

var tables = map[ABI]table{
	OpenMPI: {
		sonames: []string{"libmpi.so.40"},
		symbols: &predefined[string]{
			world: "ompi_mpi_comm_world", self: "ompi_mpi_comm_self", commNull: "ompi_mpi_comm_null",
			errorsReturn: "ompi_mpi_errors_return", infoNull: "ompi_mpi_info_null",
			byteType: "ompi_mpi_byte",
			types: [numTypes]string{
				Int8: "ompi_mpi_int8_t", Int16: "ompi_mpi_int16_t",
				Int32: "ompi_mpi_int32_t", Int64: "ompi_mpi_int64_t",
				Uint8: "ompi_mpi_uint8_t", Uint16: "ompi_mpi_uint16_t",
				Uint32: "ompi_mpi_uint32_t", Uint64: "ompi_mpi_uint64_t",
				Float32: "ompi_mpi_float", Float64: "ompi_mpi_double",
				Complex64: "ompi_mpi_c_float_complex", Complex128: "ompi_mpi_c_double_complex",
			},
			ops: [numOps]string{
				Sum: "ompi_mpi_op_sum", Prod: "ompi_mpi_op_prod", Min: "ompi_mpi_op_min", Max: "ompi_mpi_op_max",
				And: "ompi_mpi_op_band", Or: "ompi_mpi_op_bor", Xor: "ompi_mpi_op_bxor",
			},
		},
		commToInt: "MPI_Comm_c2f", commFromInt: "MPI_Comm_f2c",
		inPlace: 1, anySource: -1, tagUB: 0, threadSerialized: 2, threadMultiple: 3,
		statusSource: 0, statusTag: 4,
	},
	MPICH: {
		// The family's common name, then Debian's and Cray's.
		sonames: append([]string{"libmpi.so.12", "libmpich.so.12"}, craySonames...),
		handles: predefined[uintptr]{
			world: 0x44000000, self: 0x44000001, commNull: 0x04000000,
			errorsReturn: 0x54000001, infoNull: 0x1c000000,
			byteType: 0x4c00010d,
			types: [numTypes]uintptr{
				Int8: 0x4c000137, Int16: 0x4c000238, Int32: 0x4c000439, Int64: 0x4c00083a,
				Uint8: 0x4c00013b, Uint16: 0x4c00023c, Uint32: 0x4c00043d, Uint64: 0x4c00083e,
				Float32: 0x4c00040a, Float64: 0x4c00080b, Complex64: 0x4c000840, Complex128: 0x4c001041,
			},
			ops: [numOps]uintptr{
				Sum: 0x58000003, Prod: 0x58000004, Min: 0x58000002, Max: 0x58000001,
				And: 0x58000006, Or: 0x58000008, Xor: 0x5800000a,
			},
		},
		inPlace: -1, anySource: -2, tagUB: 0x64400001, threadSerialized: 2, threadMultiple: 3,
		statusSource: 8, statusTag: 12,
	},
	Standard: {
		sonames: []string{"libmpi_abi.so.1"},
		handles: predefined[uintptr]{
			world: 0x101, self: 0x102, commNull: 0x100,
			errorsReturn: 0x143, infoNull: 0x130,
			byteType: 0x247,
			types: [numTypes]uintptr{
				Int8: 0x240, Int16: 0x248, Int32: 0x250, Int64: 0x258,
				Uint8: 0x241, Uint16: 0x249, Uint32: 0x251, Uint64: 0x259,
				Float32: 0x210, Float64: 0x214, Complex64: 0x212, Complex128: 0x216,
			},
			ops: [numOps]uintptr{Sum: 0x21, Prod: 0x24, Min: 0x22, Max: 0x23, And: 0x28, Or: 0x29, Xor: 0x2a},
		},
		commToInt: "MPI_Comm_toint", commFromInt: "MPI_Comm_fromint",
		inPlace: 1, anySource: -1, tagUB: 501, threadSerialized: 2048, threadMultiple: 4096,
		statusSource: 0, statusTag: 4,
	},
}
