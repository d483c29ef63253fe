package layers

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/ferrycomm/ferry/"
	root   = "../../.."
	table  = "docs/architecture.md"
)

// places returns the folders of the table, from the top left.
func places(t *testing.T, repo fs.FS) (all []string) {
	text, err := fs.ReadFile(repo, table)
	require.NoError(t, err)
	head, _, _ := strings.Cut(string(text), "\n## ")
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(head, -1) {
		all = append(all, strings.Split(strings.ReplaceAll(row[1], "`", ""), ", ")...)
	}
	return all
}

// eachGoFile visits the Go files of a repository, for any platform and in any module.
func eachGoFile(t *testing.T, repo fs.FS, visit func(name string, source []byte)) {
	require.NoError(t, fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "build" || entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(name) != ".go":
			return nil
		}
		source, err := fs.ReadFile(repo, name)
		if err == nil {
			visit(name, source)
		}
		return err
	}))
}

// packages returns what each folder with Go files imports outside its tests.
func packages(t *testing.T, repo fs.FS) map[string][]string {
	imports := map[string][]string{}
	eachGoFile(t, repo, func(name string, source []byte) {
		folder := path.Dir(name)
		found := imports[folder]
		if !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
			require.NoError(t, err)
			for _, spec := range file.Imports {
				found = append(found, strings.Trim(spec.Path.Value, `"`))
			}
		}
		imports[folder] = slices.Compact(slices.Sorted(slices.Values(found)))
	})
	return imports
}

func within(folder string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(folder+"/", tree+"/") })
}

func covers(place, folder string) bool {
	tree, isTree := strings.CutSuffix(place, "/...")
	return place == folder || isTree && within(folder, tree)
}

// library returns the public packages, and all that they import.
func library(imports map[string][]string) map[string]bool {
	reached := map[string]bool{}
	var reach func(folder string)
	reach = func(folder string) {
		reached[folder] = true
		for _, imported := range imports[folder] {
			if next, ours := strings.CutPrefix(imported, module); ours && !reached[next] {
				reach(next)
			}
		}
	}
	for folder := range imports {
		if !within(folder, "internal", "cmd", "examples", "interop", "bench") {
			reach(folder)
		}
	}
	return reached
}

// breaches returns how a repository departs from its table.
func breaches(t *testing.T, repo fs.FS) (all []string) {
	breach := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	order, imports := places(t, repo), packages(t, repo)
	folders, inLibrary := slices.Sorted(maps.Keys(imports)), library(imports)
	placeOf := func(folder string) int {
		return slices.IndexFunc(order, func(place string) bool { return covers(place, folder) })
	}
	for i, place := range order {
		if !slices.ContainsFunc(folders, func(folder string) bool { return placeOf(folder) == i }) {
			breach("%s is in the table, but is no package, or is there twice", place)
		}
	}
	for _, folder := range folders {
		if placeOf(folder) < 0 {
			breach("%s has no place in the table", folder)
		}
		for _, imported := range imports[folder] {
			other, ours := strings.CutPrefix(imported, module)
			host, _, _ := strings.Cut(imported, "/")
			switch {
			case ours && placeOf(other) >= 0 && placeOf(other) < placeOf(folder):
				breach("%s imports %s, which comes before it", folder, other)
			case imported == "C" && !within(folder, "examples", "interop", "bench", "capi", "internal/sys"):
				breach("%s uses cgo", folder)
			case !ours && inLibrary[folder] && strings.Contains(host, ".") && !within(imported, "golang.org/x/sys"):
				breach("%s is part of the library, but imports %s", folder, imported)
			}
		}
	}
	return all
}

func TestImportsFollowTheTable(t *testing.T) {
	for _, breach := range breaches(t, os.DirFS(root)) {
		t.Errorf("%s: %s", table, breach)
	}
}

func TestEachKindOfBreachIsFound(t *testing.T) {
	file := func(imports ...string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("//go:build plan9\n\npackage p\nimport (\"" + strings.Join(imports, `"; "`) + `")`)}
	}
	assert.Equal(t, []string{
		"gone is in the table, but is no package, or is there twice",
		"internal/low uses cgo",
		"internal/low is part of the library, but imports example.com/dependency",
		"internal/new has no place in the table",
		"right imports left, which comes before it",
	}, breaches(t, fstest.MapFS{
		table:                    {Data: []byte("| `examples/...` | a |\n| `left`, `right`, `gone` | b, `c` |\n| `internal/low` | d |\n")},
		"examples/a/a.go":        file("C", "example.com/dependency", module+"examples/b"),
		"examples/b/b.go":        file(module + "left"),
		"left/a.go":              file("fmt", "golang.org/x/sys/unix", module+"right", module+"internal/low"),
		"left/a_test.go":         file("example.com/dependency", module+"examples/a"),
		"left/testdata/a.go":     file("C"),
		"right/a.go":             file(module + "left"),
		"internal/low/a.go":      file("C", "example.com/dependency"),
		"internal/new/a_test.go": file("testing"),
	}))
}
