//go:build linux && cgo

package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCUFFTIsSoughtInTheToolkit(t *testing.T) {
	t.Setenv("CUDA_HOME", "/toolkit")
	assert.Subset(t, cufftPaths(), []string{"libcufft.so.12", "/toolkit/lib64/libcufft.so.11", "/usr/local/cuda/lib64/libcufft.so.12"})
}

func TestAMissingCUFFTIsExplained(t *testing.T) {
	path := filepath.Join(t.TempDir(), "libcufft.so.12")
	err := loadFirst([]string{path})
	assert.ErrorContains(t, err, "cannot load cuFFT: set CUDA_HOME")
	assert.ErrorContains(t, err, path)
}
