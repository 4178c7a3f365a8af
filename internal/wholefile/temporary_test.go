//go:build linux || darwin

package wholefile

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

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fill(file *os.File) error {
	_, err := file.WriteString("whole")
	return err
}

func temporaries(directory string) []string {
	return must(filepath.Glob(filepath.Join(directory, ".weights-*")))
}

func age(path string) {
	past := time.Now().Add(-2 * abandonedAfter)
	must(0, os.Chtimes(path, past, past))
}

// startWriter runs the test again as a process that stops halfway through a file in the folder.
func startWriter(t *testing.T, directory string, unnamed bool) *exec.Cmd {
	const childPath = "TRANSDUCER_TEST_WRITE"
	if path := os.Getenv(childPath); path != "" {
		t.Fatal(replace(t.Context(), path, unnamed, func(target *os.File) error {
			must(target.WriteAt([]byte("half"), 0))
			fmt.Println("writing")
			must(io.ReadAll(os.Stdin))
			return io.ErrClosedPipe
		}))
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childPath+"="+filepath.Join(directory, "theirs"))
	must(child.StdinPipe())
	output := bufio.NewReader(must(child.StdoutPipe()))
	must(0, child.Start())
	must(output.ReadString('\n'))
	return child
}

func TestAKilledWriterLeavesNoUnnamedFile(t *testing.T) {
	directory := t.TempDir()
	file, _, err := openUnnamed(directory)
	if err != nil {
		t.Skip(err)
	}
	must(0, file.Close())
	child := startWriter(t, directory, true)
	must(0, child.Process.Kill())
	if _ = child.Wait(); len(must(os.ReadDir(directory))) > 0 {
		t.Errorf("there remain %v", must(os.ReadDir(directory)))
	}
}

func TestATemporaryFileIsRemovedOnlyOnceItsWriterIsDead(t *testing.T) {
	directory := t.TempDir()
	child := startWriter(t, directory, false)
	writeAndCount := func() int {
		must(0, Replace(t.Context(), filepath.Join(directory, "ours"), fill))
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
	directory := t.TempDir()
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for range 25 {
				if err := replace(t.Context(), filepath.Join(directory, fmt.Sprint(writer)), writer%2 == 0, fill); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
}
