package dataset_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

// shuffledLog has times in no order, in microseconds over the years, and an order and a cell for each event.
func shuffledLog(random *rand.Rand, events, years int) string {
	var text strings.Builder
	text.WriteString("user,item,time,action,step,shop\n")
	for range events {
		at := time.Date(2020-random.IntN(years), 1, 1+random.IntN(20), 0, 0, 0, 1000*random.IntN(2), time.UTC)
		fmt.Fprintf(&text, "u%d,i%d,%s,%s,%g,s%d\n", random.IntN(events/20), random.IntN(300), at.Format(time.RFC3339Nano), pick(random, "view", "buy"), float64(random.IntN(9)-4)/2, random.IntN(4))
	}
	return text.String()
}

var everyColumn = dataset.Options{Action: "action", Order: "step", Columns: []string{"shop", "step"}, Until: "2021-01-01"}

func TestEventsInFilesGiveTheSameHistoriesAndCases(t *testing.T) {
	random, folder := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	for _, years := range []int{1, 15} {
		paths := write(t, shuffledLog(random, 6000, years))
		t.Setenv("TMPDIR", folder)
		options := everyColumn
		want := testkit.Must(dataset.Read(t.Context(), paths, options))(t)
		for _, options.Memory = range []int64{1, 100_000} {
			log := testkit.Must(dataset.ReadOn(t.Context(), paths, options, 3, 1<<12))(t)
			if !log.Summary.Spilled || want.Summary.Spilled || outcome(log, nil) != outcome(want, nil) {
				t.Fatalf("with %d bytes, %s", options.Memory, log.Summary)
			}
			for _, holdout := range []dataset.Holdout{dataset.HoldoutAuto, dataset.HoldoutLast, "2020-01-12"} {
				divide := func(log *dataset.Log) []any {
					split := testkit.Must(testkit.Must(log.Split(holdout))(t).Targeting("buy"))(t)
					return []any{split.Cases, split.Tied, split.Through, split.Newest().Cases, split.Filter(func(i int) bool { return i%3 == 0 }).Cases}
				}
				if !reflect.DeepEqual(divide(log), divide(want)) {
					t.Errorf("with %d bytes, the hold-out %s has other cases", options.Memory, holdout)
				}
			}
			if names := testkit.Must(os.ReadDir(folder))(t); len(names) > 0 && runtime.GOOS != "windows" {
				t.Errorf("a kill would leave %v", names)
			}
			log.Close()
		}
	}
}

func TestTimesKeepTheirMicrosecondsOverMillennia(t *testing.T) {
	log := testkit.Must(dataset.Read(t.Context(), write(t, "user,item,time\nu,c,2020-01-01T00:00:00.000002Z\nu,b,2020-01-01T00:00:00.000001Z\nu,a,0001-01-02T00:00:00Z\n"), dataset.Options{Until: "2021-01-01"}))(t)
	if h := log.History(0); fmt.Sprint(h.Items, h.Times) != "[0 1 2] [-62135510400 1577836800 1577836800]" {
		t.Error(h)
	}
}

// countedFiles counts how often a file is opened.
type countedFiles struct {
	fstest.MapFS
	opened *atomic.Int32
}

func (c countedFiles) Open(name string) (fs.File, error) {
	c.opened.Add(1)
	return c.MapFS.Open(name)
}

// together has a goroutine for each path stand for a process.
func together(t *testing.T, options dataset.Options, paths ...string) (logs []*dataset.Log, errs []error) {
	const rounds = 3
	var arrived [rounds]sync.WaitGroup
	var messages [rounds][][]byte
	for round := range rounds {
		arrived[round].Add(len(paths))
		messages[round] = make([][]byte, len(paths))
	}
	logs, errs = make([]*dataset.Log, len(paths)), make([]error, len(paths))
	var reading sync.WaitGroup
	for process, path := range paths {
		round := -1
		reading.Go(func() {
			logs[process], errs[process] = dataset.ReadTogether(t.Context(), []string{path}, options, func(own []byte) ([][]byte, error) {
				round++
				messages[round][process] = own
				arrived[round].Done()
				arrived[round].Wait()
				return messages[round], nil
			})
			t.Cleanup(logs[process].Close)
		})
	}
	reading.Wait()
	return logs, errs
}

func TestProcessesReadEachLogOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	random := rand.New(rand.NewPCG(3, 4))
	files := countedFiles{fstest.MapFS{"a": {Data: []byte(shuffledLog(random, 500, 1))}, "b": {Data: []byte(shuffledLog(random, 400, 1))}, "bad": {Data: []byte("user,item\nu,i\n")}}, new(atomic.Int32)}
	options, paths := everyColumn, []string{"x://a", "x://b", "x://a", "x://a"}
	options.Mounts, options.Timezone = map[string]fs.FS{"x://": files}, "Asia/Tokyo"
	for _, options.Memory = range []int64{0, 1} {
		files.opened.Store(0)
		logs, errs := together(t, options, paths...)
		if testkit.Check(t, errors.Join(errs...)); files.opened.Load() != 2 {
			t.Errorf("two files were opened %d times", files.opened.Load())
		}
		logs[0].Close() // the others keep their pages
		for process, log := range logs[1:] {
			want := testkit.Must(dataset.Read(t.Context(), paths[1+process:][:1], options))(t)
			if outcome(log, nil) != outcome(want, nil) || !reflect.DeepEqual(log.Options, want.Options) ||
				!reflect.DeepEqual(testkit.Must(log.Split("2020-01-15"))(t).Cases, testkit.Must(want.Split("2020-01-15"))(t).Cases) {
				t.Errorf("with %d bytes, process %d has %s, want %s", options.Memory, 1+process, log.Summary, want.Summary)
			}
			want.Close()
		}
	}
	_, errs := together(t, options, "x://bad", "x://bad")
	for _, err := range errs {
		testkit.Fails(t, err, "x://bad", "no such column")
	}
}

func TestAMissingTemporaryFolderFailsOnlyALogThatNeedsIt(t *testing.T) {
	paths, folder := write(t, "user,item\nu,a\n"), filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", folder)
	testkit.Must(dataset.Read(t.Context(), paths, dataset.Options{}))(t)
	_, err := dataset.Read(t.Context(), paths, dataset.Options{Memory: 1})
	testkit.Fails(t, err, folder, "Options.Memory", "TMPDIR")
}
