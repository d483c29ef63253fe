//go:build linux && cgo

package nccl

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/test/testenv"
)

//go:embed api.h
var api string

func installed(t *testing.T) (prefix string) {
	prefix = os.Getenv("FERRY_TEST_NCCL")
	if prefix == "" || os.Getenv("FERRY_TEST_CUDA_INCLUDE") == "" {
		testenv.Missing(t, "headers", "FERRY_TEST_NCCL and FERRY_TEST_CUDA_INCLUDE do not say where NCCL and CUDA are")
	}
	return prefix
}

// In C++ a template can compare two prototypes parameter by parameter.
const sameAsHeader = `
	template <typename A, typename B> constexpr bool alike = sizeof(A) == sizeof(B) && std::is_class_v<A> == std::is_class_v<B>;
	template <typename R, typename... A, typename S, typename... B> constexpr bool same(R (*)(A...), S (*)(B...)) {
		return alike<R, S> && (alike<A, B> && ...);
	}
	#define CHECK(result, name, ...) static_assert(same((result (*)(__VA_ARGS__))0, (decltype(&name))0), #name);
	FERRY_NCCL_FUNCTIONS(CHECK)

	static_assert(FERRY_NCCL_IN_PROGRESS == (int)ncclInProgress && ncclSuccess == 0 && FERRY_NCCL_BYTE == (int)ncclUint8);
	static_assert(FERRY_NCCL_OLDEST == NCCL_VERSION(2, 18, 0) && FERRY_NCCL_CONFIG_VERSION == NCCL_VERSION(2, 17, 0));
	constexpr ncclConfig_t unset = NCCL_CONFIG_INITIALIZER;
	static_assert(unset.magic == FERRY_NCCL_MAGIC && unset.minCTAs == FERRY_NCCL_UNSET && !unset.netName);
	#define AT(ours, theirs) static_assert(offsetof(nccl_config, ours) == offsetof(ncclConfig_t, theirs), #theirs);
	AT(magic, magic) AT(version, version) AT(blocking, blocking) AT(cluster_size, cgaClusterSize)
	AT(min_blocks, minCTAs) AT(max_blocks, maxCTAs) AT(network, netName)
	static_assert(sizeof(nccl_config) == offsetof(ncclConfig_t, splitShare));
`

func TestTheBindingMatchesTheHeaders(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "gcc", "-std=c++17", "-fsyntax-only", "-isystem", filepath.Join(installed(t), "include"),
		"-isystem", os.Getenv("FERRY_TEST_CUDA_INCLUDE"), "-x", "c++", "-")
	cmd.Stdin = strings.NewReader("#include <limits.h>\n#include <nccl.h>\n#include <type_traits>\n" + api + sameAsHeader)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
}

func TestTheLibraryBesideTheHeadersLoads(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(installed(t), "lib", "libnccl.so.2.*"))
	require.NoError(t, err)
	t.Setenv(Variable, files[0])
	lib, err := Load()
	require.NoError(t, err)
	require.Equal(t, "libnccl.so."+lib.Version(), filepath.Base(files[0]))
}
