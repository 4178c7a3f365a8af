//go:build !linux

package spill

func wantHugePages([]byte) {}

// Prefetch leaves reading ahead to the system.
func Prefetch[T any]([]T) {}
