package readme

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var imports = strings.Fields(`context errors fmt testing ./buffers ./comm ./comm/commtest ./device ./distributor ./halo ./layout
	./op ./partition ./patch ./transpose`)

// given declares, for each page, what its snippets take from the reader's program.
var given = map[string]string{
	"concepts.md": `owned, wanted []int64; x, y view; n, steps int; a interface{ MulInterior(y, x view); MulBoundary(y, x view) }`,
	"failures.md": `brief context.Context; x float64`,
	"grids.md": `cells, coarse, to, from, l layout.Layout; spec halo.Spec; p, u, a, b, rho view; plan *distributor.Plan
		nx, ny, nz int; shape []int; periodic []bool; blocks []layout.Block; ranks []int`,
	"meshes.md":    `ids []int64; u, particles view; pool *buffers.Pool; dest buffers.View[int32]`,
	"partition.md": `cells buffers.View[uint64]; particles view`,
	"plans.md":     `cells, xFaces *distributor.Plan; p, u, t view`,
	"routes.md":    `ghosts *distributor.Exchange`,
	"tasks.md":     `plan *distributor.Plan; ghostsOfP, ownedOfP, x, r, p, q, pq view; multiply, step func(...view) error`,
}

// compiled imports packages as the go command has built them.
func compiled(t *testing.T, files *token.FileSet) (_ types.Importer, clause string) {
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, imports...)...)
	list.Dir = "../../.."
	out, err := list.Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path], clause = file, clause+fmt.Sprintf("import %q\n", path)
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }), clause
}

func TestTheManualsGoSnippetsCompile(t *testing.T) {
	pages, err := filepath.Glob("../../../docs/*.md")
	require.NoError(t, err)
	files, checked := token.NewFileSet(), 0
	packages, clause := compiled(t, files)
	unused := regexp.MustCompile(`and not used|is not used$`)
	config := types.Config{Importer: packages, Error: func(err error) {
		if !unused.MatchString(err.Error()) {
			t.Error(err)
		}
	}}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, at := range regexp.MustCompile("(?ms)^```go\n(.*?)^```$").FindAllSubmatchIndex(text, -1) {
			code := fmt.Sprintf("//line %s:%d\n%s", page, 1+strings.Count(string(text[:at[2]]), "\n"), text[at[2]:at[3]])
			if !strings.HasPrefix(string(text[at[2]:]), "func ") {
				code = "func _(ctx context.Context, c *comm.Comm) error {\n" + code + "return nil }"
			}
			source := fmt.Sprintf("package p\n%stype view = buffers.View[float64]\nvar (%s)\n%s", clause, given[filepath.Base(page)], code)
			file, err := parser.ParseFile(files, "given", source, 0)
			require.NoError(t, err)
			_, _ = config.Check("p", files, []*ast.File{file}, nil) // config.Error gets each
			checked++
		}
	}
	require.NotZero(t, checked)
}
