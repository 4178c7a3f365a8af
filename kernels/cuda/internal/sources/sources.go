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
)

// Flags are nvcc's for every image.
var Flags = []string{"-cubin", "-gencode", "arch=compute_90a,code=sm_90a", "-std=c++20", "-O3"}

var localInclude = regexp.MustCompile(`(?m)^#include "(.+)"`)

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
