// Package sources fingerprints the CUDA sources, so that a stale image is found
// without a compiler.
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

// Targets lists the forms into which an image is compiled: all, unless its .cu file
// has the line "// Path: hopper" or "// Path: ampere".
func Targets(dir, image string) ([]*target.Target, error) {
	text, err := os.ReadFile(filepath.Join(dir, image+".cu"))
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

// Images lists the names of the .cu files in dir, without the extension.
func Images(dir string) ([]string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.cu"))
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
		text, err := os.ReadFile(filepath.Join(dir, files[i]))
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
