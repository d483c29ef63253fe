package mpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/test/testenv"
)

var headerNames = predefined[string]{
	world: "MPI_COMM_WORLD", self: "MPI_COMM_SELF", commNull: "MPI_COMM_NULL",
	errorsReturn: "MPI_ERRORS_RETURN", infoNull: "MPI_INFO_NULL",
	byteType: "MPI_BYTE",
	types: [numTypes]string{
		Int8: "MPI_INT8_T", Int16: "MPI_INT16_T", Int32: "MPI_INT32_T", Int64: "MPI_INT64_T",
		Uint8: "MPI_UINT8_T", Uint16: "MPI_UINT16_T", Uint32: "MPI_UINT32_T", Uint64: "MPI_UINT64_T",
		Float32: "MPI_FLOAT", Float64: "MPI_DOUBLE",
		Complex64: "MPI_C_FLOAT_COMPLEX", Complex128: "MPI_C_DOUBLE_COMPLEX",
	},
	ops: [numOps]string{
		Sum: "MPI_SUM", Prod: "MPI_PROD", Min: "MPI_MIN", Max: "MPI_MAX",
		And: "MPI_BAND", Or: "MPI_BOR", Xor: "MPI_BXOR",
	},
}

func TestTablesMatchHeaders(t *testing.T) {
	compilers := mpiCompilers()
	if len(compilers) == 0 {
		testenv.Missing(t, "headers", "there is no mpicc on PATH, and FERRY_TEST_MPICC is not set")
	}
	for _, compiler := range compilers {
		t.Run(filepath.Base(compiler), func(t *testing.T) {
			abi := headerABI(t, compiler)
			t.Logf("%s has the %v ABI", compiler, abi)
			out, err := compile(t, compiler, "-c", assertions(abi, tables[abi]))
			require.NoError(t, err, out)

			wrong := tables[abi]
			wrong.statusTag += 4
			if wrong.symbols != nil {
				symbols := *wrong.symbols
				symbols.types[Int8] = symbols.types[Uint8]
				wrong.symbols = &symbols
			}
			wrong.handles.types[Int8]++
			out, err = compile(t, compiler, "-c", assertions(abi, wrong))
			require.Error(t, err, "a wrong table must not compile")
			assert.Contains(t, out, "MPI_INT8_T")
			assert.Contains(t, out, "MPI_TAG")
		})
	}
}

// assertions returns a C program that compiles only if mpi.h agrees with the table.
func assertions(abi ABI, tab table) string {
	var b strings.Builder
	b.WriteString("#include <mpi.h>\n#include <stddef.h>\n#include <stdint.h>\n")
	holds := func(format string, args ...any) {
		fmt.Fprintf(&b, "_Static_assert(%[1]s, %[1]q);\n", fmt.Sprintf(format, args...))
	}

	for i, name := range headerNames.all() {
		if tab.symbols != nil {
			holds("(void *)%s == (void *)&%s", *name, *tab.symbols.all()[i])
		} else {
			holds("(uintptr_t)%s == %#x", *name, *tab.handles.all()[i])
		}
	}
	for _, handle := range []string{"MPI_Comm", "MPI_Request", "MPI_Datatype", "MPI_Op", "MPI_Errhandler", "MPI_Group"} {
		holds("sizeof(%s) <= %d", handle, wordSize)
	}
	holds("(intptr_t)MPI_IN_PLACE == %d", tab.inPlace)
	holds("MPI_ANY_SOURCE == %d", tab.anySource)
	holds("MPI_TAG_UB == %d", tab.tagUB)
	holds("MPI_THREAD_MULTIPLE == %d", tab.threadMultiple)
	holds("MPI_THREAD_SERIALIZED == %d", tab.threadSerialized)
	holds("MPI_SUCCESS == 0")
	holds("MPI_UNDEFINED == %d", undefined)
	holds("MPI_MAX_ERROR_STRING <= %d", maxErrorString)
	holds("MPI_MAX_LIBRARY_VERSION_STRING <= %d", maxVersion)
	holds("sizeof(MPI_Status) <= %d && _Alignof(MPI_Status) <= 8", 4*statusWords)
	holds("offsetof(MPI_Status, MPI_SOURCE) == %d", tab.statusSource)
	holds("offsetof(MPI_Status, MPI_TAG) == %d", tab.statusTag)

	for _, name := range append(functionNames[:], marker) {
		holds("sizeof(&%s)", name)
	}
	if tab.commToInt != "" {
		holds("sizeof(%s(MPI_COMM_WORLD)) == 4", tab.commToInt)
		holds("sizeof(%s(0)) == sizeof(MPI_Comm)", tab.commFromInt)
	} else {
		holds("sizeof(MPI_Comm) == 4 && MPI_Comm_c2f(MPI_COMM_WORLD) == MPI_COMM_WORLD")
	}
	if abi == Standard {
		holds("sizeof(&MPI_Abi_get_version) && MPI_ABI_VERSION == 1")
	}
	b.WriteString("#ifdef MPIX_GPU_SUPPORT_CUDA\n")
	holds("MPIX_GPU_SUPPORT_CUDA == %d", gpuSupportCUDA)
	b.WriteString("#endif\n")
	return b.String()
}

func headerABI(t *testing.T, compiler string) ABI {
	out, err := compile(t, compiler, "-E", `#include <mpi.h>
#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION > 0
#error ferry_abi_3
#elif defined(OPEN_MPI)
#error ferry_abi_1
#elif defined(MPICH)
#error ferry_abi_2
#endif
`)
	for abi := range tables {
		if strings.Contains(out, fmt.Sprintf("ferry_abi_%d", abi)) {
			return abi
		}
	}
	t.Fatalf("%s has no mpi.h of a known ABI: %v\n%s", compiler, err, out)
	return 0
}

// compile runs a compiler command line on the source, and returns its messages.
func compile(t *testing.T, compiler, mode, source string) (string, error) {
	dir := t.TempDir()
	file := filepath.Join(dir, "check.c")
	require.NoError(t, os.WriteFile(file, []byte(source), 0o600))
	args := append(strings.Fields(compiler), mode, file, "-o", filepath.Join(dir, "out"))
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	// A wrapper may name a compiler that is not installed, as conda's do. Any compiler reads a header.
	cmd.Env = append([]string{"OMPI_CC=cc", "MPICH_CC=cc"}, os.Environ()...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// mpiCompilers returns the command lines in FERRY_TEST_MPICC, or else every mpicc* on PATH.
func mpiCompilers() []string {
	var compilers []string
	for c := range strings.SplitSeq(os.Getenv("FERRY_TEST_MPICC"), ";") {
		c = strings.TrimSpace(c)
		if c != "" {
			compilers = append(compilers, c)
		}
	}
	if compilers != nil {
		return compilers
	}
	seen := make(map[string]bool)
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		paths, _ := filepath.Glob(filepath.Join(dir, "mpicc*"))
		for _, path := range paths {
			if name := filepath.Base(path); !seen[name] {
				seen[name] = true
				compilers = append(compilers, path)
			}
		}
	}
	return compilers
}
