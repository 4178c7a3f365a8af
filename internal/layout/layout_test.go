// Package layout holds the tests of how our packages depend on each other.
package layout

import (
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
)

const module = "github.com/transducer/transducer/"

// levels lists our packages from the bottom up. A package is at the level of the longest entry that is
// it or a folder above it, and may import only its own level and those before.
var levels = [][]string{
	{"internal"},
	{"kernels", "weights"},
	{"layers"},
	{"model/internal"},
	{"model", "model/dataset"},
	{"model/internal/inside", "model/internal/labels", "model/internal/eval", "model/internal/synthetic"},
	{"model/train", "model/serve"},
	{"cmd", "examples"},
}

func levelOf(path string) (level int) {
	level, longest := -1, 0
	for i, entries := range levels {
		for _, entry := range entries {
			if strings.HasPrefix(path+"/", entry+"/") && len(entry) > longest {
				level, longest = i, len(entry)
			}
		}
	}
	return level
}

func list(t *testing.T, arguments ...string) iter.Seq[string] {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs the go command")
	}
	command := exec.CommandContext(t.Context(), "go", append([]string{"list"}, arguments...)...)
	command.Stderr = t.Output()
	return strings.Lines(string(testkit.Must(command.Output())(t)))
}

func TestImportsRunOneWay(t *testing.T) {
	for line := range list(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		paths := strings.Fields(line)
		own := strings.TrimPrefix(paths[0], module)
		if levelOf(own) < 0 {
			t.Errorf("%s has no level", own)
		}
		for _, path := range paths[1:] {
			if imported, ours := strings.CutPrefix(path, module); ours && levelOf(imported) > levelOf(own) {
				t.Errorf("%s imports %s, which is above it", own, imported)
			}
		}
	}
}

func TestLoadingAModelLinksNoReaderTrainerOrServer(t *testing.T) {
	for pkg, barred := range map[string][]string{
		"model":                      {"model/dataset", "model/train", "model/internal/eval", "model/internal/ranks", "model/serve", "parquet", "net/http", "prometheus", "kong"},
		"model/serve":                {"model/dataset", "model/train", "model/internal/eval", "model/internal/ranks", "parquet", "kong", "bbolt", "valkey", "google.golang.org/grpc"},
		"model/serve/store/embedded": {"valkey", "net/http"},
		"model/serve/store/valkey":   {"bbolt"},
	} {
		for path := range list(t, "-deps", module+pkg) {
			if slices.ContainsFunc(barred, func(part string) bool { return strings.Contains(path, part) }) {
				t.Errorf("%s links %s", pkg, strings.TrimSpace(path))
			}
		}
	}
}

func TestOnlyTheCommandLinksTheS3Client(t *testing.T) {
	var linking []string
	for line := range list(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...") {
		if own, _, _ := strings.Cut(strings.TrimPrefix(line, module), " "); strings.Contains(line, "github.com/minio/") {
			linking = append(linking, own)
		}
	}
	if want := []string{"cmd/infer", "cmd/infer/internal/s3", "cmd/infer/internal/s3/s3test"}; !slices.Equal(linking, want) {
		t.Errorf("%q link it, want %q", linking, want)
	}
}

func TestPublicPackagesAreReadableInGoDoc(t *testing.T) {
	opaque := regexp.MustCompile(`(?m)^(?:type |\t)[A-Z]\w* +(?:= )?(\w+)\.[A-Z]\w*$`)
	flag := regexp.MustCompile(`"[^"\n]*[ ("]--[a-z]`)
	for line := range list(t, "-f", "{{.ImportPath}}|{{.Dir}}|{{.Name}}|{{.Doc}}|{{join .Imports \" \"}}", module+"...") {
		fields := strings.Split(strings.TrimSpace(line), "|")
		path, folder, imports := fields[0], fields[1], strings.Fields(fields[4])
		if fields[2] == "main" || strings.Contains(path, "/cmd/") {
			continue
		}
		public, examples := !strings.Contains(path+"/", "/internal/"), 0
		for _, name := range testkit.Must(filepath.Glob(filepath.Join(folder, "*.go")))(t) {
			text := string(testkit.Must(os.ReadFile(name))(t))
			if examples += strings.Count(text, "\nfunc Example"); strings.HasSuffix(name, "_test.go") {
				continue
			}
			if found := flag.FindString(text); found != "" && !strings.Contains(path, "/kernels/") {
				t.Errorf("%s names a flag: %s", name, found)
			}
			for _, match := range opaque.FindAllStringSubmatch(text, -1) {
				isInternal := func(p string) bool { return strings.Contains(p, "/internal/") && strings.HasSuffix(p, "/"+match[1]) }
				if public && (strings.HasPrefix(match[0], "type") || strings.Contains(match[0], "=")) && slices.ContainsFunc(imports, isInternal) && !strings.Contains(match[0], "Err") {
					t.Errorf("%s hides a type: %s", name, match[0])
				}
			}
		}
		if public && (fields[3] == "" || examples == 0) {
			t.Errorf("%s has %d examples, and the overview %q", path, examples, fields[3])
		}
	}
}
