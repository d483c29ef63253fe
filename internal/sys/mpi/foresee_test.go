//go:build linux

package mpi

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLauncherOnPathTellsItsFamily(t *testing.T) {
	for executable, family := range map[string]ABI{"orterun": OpenMPI, "prterun": OpenMPI, "mpiexec.hydra": MPICH, "mpirun.other": 0} {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		require.NoError(t, err)
		t.Setenv("PATH", dir)
		assert.Zero(t, launcherOnPath())

		link, target := filepath.Join(dir, "mpirun"), filepath.Join(dir, executable)
		require.NoError(t, os.WriteFile(target, nil, 0o700))
		require.NoError(t, os.Symlink(target, link))
		assert.Equal(t, Launch{Name: link, family: family, strict: family != 0, executable: target}, launcherOnPath())
	}
}
