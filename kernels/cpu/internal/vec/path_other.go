//go:build noasm || !(amd64 || arm64)

package vec

func assemblyPaths() []path { return nil }
