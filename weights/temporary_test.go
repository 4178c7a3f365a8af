//go:build linux || darwin

package weights

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func temporaries(directory string) []string {
	return must(filepath.Glob(filepath.Join(directory, ".weights-*")))
}

func age(path string) {
	past := time.Now().Add(-2 * abandonedAfter)
	must(0, os.Chtimes(path, past, past))
}

func TestATemporaryFileIsRemovedOnlyOnceItsWriterIsDead(t *testing.T) {
	const childPath = "TRANSDUCER_TEST_WRITE"
	if path := os.Getenv(childPath); path != "" {
		t.Fatal(replaceFile(t.Context(), path, func(target io.WriterAt) error {
			must(target.WriteAt([]byte("half"), 0))
			fmt.Println("writing")
			must(io.ReadAll(os.Stdin))
			return io.ErrClosedPipe
		}))
	}
	directory := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childPath+"="+filepath.Join(directory, "theirs"))
	must(child.StdinPipe())
	output := bufio.NewReader(must(child.StdoutPipe()))
	must(0, child.Start())
	must(output.ReadString('\n'))
	writeAndCount := func() int {
		must(Write(t.Context(), filepath.Join(directory, "ours"), sample(), Options{}))
		return len(temporaries(directory))
	}

	theirs := temporaries(directory)[0]
	if writeAndCount() != 1 {
		t.Fatal("a live writer's file was removed")
	}
	if age(theirs); writeAndCount() != 1 {
		t.Fatal("a slow writer's file was removed")
	}
	must(0, os.Chtimes(theirs, time.Now(), time.Now()))
	must(0, child.Process.Kill())
	_ = child.Wait()
	if writeAndCount() != 0 {
		t.Error("a killed writer's file is still there")
	}
}

func TestAFileWhoseLockMayBeUnseenMustBeOld(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		ours    bool
	}{
		".weights-00000000-" + rand.Text() + ".tmp": {"of another machine", true},
		".weights-" + rand.Text() + ".tmp":          {"of a release without locks", true},
		machinePrefix() + rand.Text() + ".tmp":      {"", true}, // about to be locked
		".weights-notes.tmp":                        {"a user's", false},
	} {
		directory := t.TempDir()
		path := filepath.Join(directory, name)
		must(0, os.WriteFile(path, []byte(c.content), 0o600))
		if removeAbandoned(directory); len(temporaries(directory)) != 1 {
			t.Fatalf("%s was removed while new", name)
		}
		age(path)
		if removeAbandoned(directory); (len(temporaries(directory)) == 0) != c.ours {
			t.Errorf("when %s was old, there remained %v", name, temporaries(directory))
		}
	}
}

func TestWritersShareAFolder(t *testing.T) {
	directory, file := t.TempDir(), sample()
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for range 25 {
				if _, err := Write(t.Context(), filepath.Join(directory, fmt.Sprint(writer)), file, Options{}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
}
