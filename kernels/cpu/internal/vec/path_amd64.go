//go:build !noasm

package vec

import "golang.org/x/sys/cpu"

func assemblyPaths() []path {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	avx2 := path{name: "avx2", use: func() {
		useAVX2()
		useAssemblyProducts()
	}}
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512DQ || !cpu.X86.HasAVX512VL {
		return []path{avx2}
	}
	avx512 := path{name: "avx512", use: func() {
		avx2.use() // for the routines that only move memory
		useAVX512()
	}}
	return []path{avx512, avx2}
}
