// Command compile rebuilds the stale images in images/ from src/, or those named
// as arguments. It takes nvcc from NVCC or the PATH, and refuses a kernel that
// spills registers or whose wgmma instructions were serialised.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/kernels/cuda/internal/sources"
	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

var (
	slowCode = regexp.MustCompile(`[1-9]\d* bytes (spill|stack frame)|Potential Performance Loss`)
	// Ampere cannot move registers between warps, so attention's backward pass parks a few values.
	slowAmpereCode = regexp.MustCompile(`\d{3,} bytes stack frame`)
	registers      = regexp.MustCompile(`(?s)entry function '(\w+)'.*?Used (\d+) registers`)
)

func main() {
	log.SetFlags(0)
	images, err := sources.Images("src")
	if err != nil {
		log.Fatal(err)
	}
	if len(os.Args) > 1 {
		images = os.Args[1:]
	}
	for _, image := range images {
		if err := refresh(image); err != nil {
			log.Fatalf("%s.cu: %v", image, err)
		}
	}
}

func refresh(image string) error {
	hash, err := sources.Hash("src", image)
	if err != nil {
		return err
	}
	stem := filepath.Join("images", image)
	if recorded, err := os.ReadFile(stem + ".sha256"); err == nil && string(recorded) == hash {
		return nil
	}
	targets, err := sources.Targets("src", image)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, form := range target.All {
		if slices.Contains(targets, form) {
			group.Go(func() error { return store(image, form) })
		} else {
			group.Go(func() error { return os.RemoveAll(form.File(image)) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return os.WriteFile(stem+".sha256", []byte(hash), 0o644)
}

func store(image string, form *target.Target) error {
	content, err := compile(image, form)
	if err != nil {
		return fmt.Errorf("for %s: %w", form.Name, err)
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	return os.WriteFile(form.File(image), encoder.EncodeAll(content, nil), 0o644)
}

func compile(image string, form *target.Target) ([]byte, error) {
	source, err := sources.Find("src", image+".cu")
	if err != nil {
		return nil, err
	}
	includes, err := sources.IncludeFlags("src")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "cubin")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	output := filepath.Join(dir, image)
	args := slices.Concat(form.Flags, sources.Flags, includes, []string{"-ccbin", "g++", "-Xptxas", "-v", "-o", output, source})
	report, err := exec.Command(cmp.Or(os.Getenv("NVCC"), "nvcc"), args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, report)
	}
	if form.Path == target.Hopper && slowCode.Match(report) || slowAmpereCode.Match(report) {
		return nil, fmt.Errorf("a kernel uses local memory or has serialised wgmma\n%s", report)
	}
	for _, kernel := range registers.FindAllSubmatch(report, -1) {
		log.Printf("%s for %s: %s registers", kernel[1], form.Name, kernel[2])
	}
	return os.ReadFile(output)
}
