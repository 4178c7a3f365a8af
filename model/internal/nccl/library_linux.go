package nccl

import "github.com/ebitengine/purego"

func openLibrary(path string) (find func(name string) (uintptr, error), err error) {
	library, err := purego.Dlopen(path, purego.RTLD_NOW)
	return func(name string) (uintptr, error) { return purego.Dlsym(library, name) }, err
}
