package shm

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func create(t *testing.T, size int) *Segment {
	t.Helper()
	s, err := Create(size)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestASegmentIsSharedAndOutlivesItsCreator(t *testing.T) {
	for _, size := range []int{1, 4096, 100_001} {
		made := create(t, size)
		assert.Equal(t, make([]byte, size), made.Data)
		assert.Zero(t, uintptr(unsafe.Pointer(&made.Data[0]))%uintptr(os.Getpagesize()))
		opened, err := Open(made.Name)
		require.NoError(t, err)
		made.Data[size-1] = 7
		require.NoError(t, made.Close())
		assert.Equal(t, []byte{7}, opened.Data[size-1:])
		require.NoError(t, opened.Close())
		_, err = Open(made.Name)
		require.Error(t, err)
	}
}

func TestASecondCloseSparesTheNextSegment(t *testing.T) {
	first := create(t, 4096)
	require.NoError(t, first.Close())
	second := create(t, 4096)
	require.NoError(t, first.Close())
	opened, err := Open(second.Name)
	require.NoError(t, err)
	second.Data[0] = 1
	assert.EqualValues(t, 1, opened.Data[0])
	require.NoError(t, opened.Close())
}

func TestWrongNamesAndSizes(t *testing.T) {
	file, err := os.CreateTemp(t.TempDir(), "plain")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	right := create(t, 4096).Name
	token, size, plain := right, right, right
	token.Token[0]++
	size.Bytes *= 2
	plain.File = int64(file.Fd())
	for _, name := range []Name{token, size, plain} {
		_, err := Open(name)
		require.Error(t, err, "%+v", name)
	}
	for _, size := range []int{0, -1} {
		_, err := Create(size)
		require.Error(t, err)
	}
}

func TestOrphanedFollowsTheCreatorAndAllocatesNothing(t *testing.T) {
	made := create(t, 4096)
	opened, err := Open(made.Name)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, opened.Close()) })
	assert.False(t, opened.Orphaned())
	if runtime.GOOS == "linux" {
		assert.Zero(t, testing.AllocsPerRun(10, func() { opened.Orphaned() }))
	}
	require.NoError(t, made.Close())
	assert.True(t, opened.Orphaned())
}
