//go:build !noasm

package vec

// Every arm64 processor has NEON.
func assemblyPaths() []path {
	return []path{{name: "neon", use: func() {
		useNEON()
		useAssemblyProducts()
		Select = selectWithoutMasks
	}}}
}

// selectWithoutMasks stops where x does, since NEON loads the elements that are not kept too.
func selectWithoutMasks(dst, x []float32, keep []int32, shift float32) {
	n := min(len(dst), len(x))
	neonSelect(dst[:n], x, keep, shift)
	clear(dst[n:])
}
