//go:build !linux

package mpi

func hungUp(int) bool { return false }
