// Package sources finds and fingerprints the CUDA sources, so that a stale image is
// found without a compiler. They lie in one folder a family, and no two share a name,
// so an #include or an image needs only the name.
package sources

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

// Flags are nvcc's for every image and target.
var Flags = []string{"-std=c++20", "-O3"}

var (
	localInclude = regexp.MustCompile(`(?m)^#include "(.+)"`)
	onlyPath     = regexp.MustCompile(`(?m)^// Path: (.*)`)
)

// Find returns the path of the one source under dir that has the name.
func Find(dir, name string) (string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*", name))
	if err != nil {
		return "", err
	}
	if len(paths) != 1 {
		return "", fmt.Errorf("the folders in %s hold %d files named %s, want one", dir, len(paths), name)
	}
	return paths[0], nil
}

func read(dir, name string) ([]byte, error) {
	path, err := Find(dir, name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// IncludeFlags put every family's folder on nvcc's include path. [Hash] leaves them
// out, since moving a file does not change its code.
func IncludeFlags(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var flags []string
	for _, entry := range entries {
		if entry.IsDir() {
			flags = append(flags, "-I"+filepath.Join(dir, entry.Name()))
		}
	}
	return flags, err
}

// Targets lists the forms into which an image is compiled: all, unless its .cu file
// has the line "// Path: hopper" or "// Path: ampere".
func Targets(dir, image string) ([]*target.Target, error) {
	text, err := read(dir, image+".cu")
	if err != nil {
		return nil, err
	}
	only := onlyPath.FindSubmatch(text)
	targets := slices.DeleteFunc(slices.Clone(target.All), func(t *target.Target) bool { return only != nil && t.Path != string(only[1]) })
	if len(targets) == 0 {
		return nil, fmt.Errorf("there is no path %q", only[1])
	}
	return targets, nil
}

// Images lists the names of the .cu files under dir, without the extension.
func Images(dir string) ([]string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*.cu"))
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(filepath.Base(path), ".cu")
	}
	return paths, err
}

// Hash covers the flags, an image's .cu file and every header of ours that it reaches.
func Hash(dir, image string) (string, error) {
	hashed := []byte(strings.Join(Flags, " "))
	for _, t := range target.All {
		hashed = append(hashed, strings.Join(t.Flags, " ")...)
	}
	files := []string{image + ".cu"}
	for i := 0; i < len(files); i++ {
		text, err := read(dir, files[i])
		if err != nil {
			return "", err
		}
		hashed = append(hashed, text...)
		for _, match := range localInclude.FindAllSubmatch(text, -1) {
			if header := string(match[1]); !slices.Contains(files, header) {
				files = append(files, header)
			}
		}
	}
	return fmt.Sprintf("%x\n", sha256.Sum256(hashed)), nil
}
