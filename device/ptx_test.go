package device

import (
	_ "embed"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ParamsPTX holds the kernels of testdata/params.cu.
//
//go:embed testdata/params.ptx
var ParamsPTX string

func TestParsingWhatNvccWrites(t *testing.T) {
	entries, err := parseEntries(ParamsPTX)
	require.NoError(t, err)
	assert.Equal(t, map[string][]param{
		"params_none":  nil,
		"params_grid":  {{'u', 8, 8}},
		"params_mixed": {{'u', 1, 1}, {'u', 8, 8}, {'u', 2, 2}, {'b', 24, 8}, {'f', 4, 4}, {'f', 8, 8}, {'u', 4, 4}},
	}, entries)
}

func TestParsingOtherDialects(t *testing.T) {
	entries, err := parseEntries("// .entry comment(\r\n" + `
		.file 1 "src/*/a.entry b.cu"
		.entry bare { ret; }
		.weak .entry _Z1fPd$1 (
			.param .u64 .ptr .global .align 1 p, /* a pointer, whose target is unaligned */
			.param .align 16 .b8 q[32],
			.param .s32 r[3]
		) .maxntid 256, 1, 1 { ret; }`)
	require.NoError(t, err)
	assert.Equal(t, map[string][]param{"bare": nil, "_Z1fPd$1": {{'u', 8, 8}, {'b', 32, 16}, {'s', 12, 4}}}, entries)

	_, err = parseEntries(".entry k(.param .texref t) {}")
	require.ErrorContains(t, err, `kernel k: the parameter ".param .texref t" is not supported`)
}
