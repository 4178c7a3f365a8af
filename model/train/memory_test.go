package train

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/synthetic"
)

// bitsOf describes all of a model: its weights, counts, records and report.
func bitsOf(t *testing.T, snapshot *model.Snapshot) string {
	var records bytes.Buffer
	tensors := inside.File(snapshot).Weights.Tensors
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		records.Write(tensors[name].Data)
	}
	about := snapshot.Describe()
	return fmt.Sprintf("%s %x %d %d %s", about.ID, sha256.Sum256(records.Bytes()), about.Provenance.Users, about.Provenance.Events, about.Provenance.Report)
}

// everyKindOfRun trains, fine-tunes and evaluates on logs that are read with some memory.
func everyKindOfRun(t *testing.T, memory int64) (results []string) {
	read := func(events []dataset.Event, holdout dataset.Holdout, columns ...string) *dataset.Split {
		log := testkit.Must(dataset.FromEvents(events, dataset.Options{Columns: columns, Memory: memory}))(t)
		if t.Cleanup(log.Close); log.Summary.Spilled != (memory > 0) {
			t.Fatalf("with %d bytes, %s", memory, log.Summary)
		}
		return testkit.Must(log.Split(holdout))(t)
	}
	note := func(snapshot *model.Snapshot, _ []Progress) *model.Snapshot {
		results = append(results, bitsOf(t, snapshot))
		return snapshot
	}
	evaluate := func(snapshot *model.Snapshot, split *dataset.Split, options EvalOptions) {
		results = append(results, string(testkit.Must(json.Marshal(testkit.Must(Evaluate(t.Context(), opened(t, snapshot), split, options))(t)))(t)))
	}
	weekAgo := synthetic.End.AddDate(0, 0, -7)
	older := func(events []dataset.Event) []dataset.Event {
		return slices.DeleteFunc(slices.Clone(events), func(e dataset.Event) bool { return !e.Time.Before(weekAgo) })
	}

	funnel := synthetic.Funnel(1, 60)
	first := note(trained(t, tinyAuto(t), read(older(funnel), dataset.HoldoutAuto), onCPU))
	evaluate(first, read(funnel, dateOf(weekAgo)), EvalOptions{})
	config, whole := forFineTuning(first.Describe().Config), read(funnel, dataset.HoldoutAuto)
	results = append(results, string(testkit.Must(json.Marshal(testkit.Must(Rehearse(t.Context(), first, config, whole, Tuning{}, onCPU))(t)))(t)))
	note(finished(t, testkit.Must(FineTune(first, config, whole, Tuning{}, onCPU))(t)))

	config = smallConfig(t)
	config.Predict, config.Windows, config.MaxLen = "new", "all", 8
	last := read(randomEvents(5, 70, 30), dataset.HoldoutLast)
	plain := note(trained(t, config, last, onCPU))
	evaluate(plain, last, EvalOptions{})
	note(finished(t, testkit.Must(FineTune(plain, config, read(randomEvents(6, 50, 30), dataset.HoldoutNone), Tuning{Since: time.Unix(1e9+9000, 0)}, onCPU))(t)))

	rated := read(ratedEvents(90), dateOf(weekAgo), "device")
	retriever := note(trained(t, smallConfig(t), rated, onCPU))
	config = chainConfig(t, "liked=like", "device")
	config.Epochs = 1
	evaluate(retriever, rated, EvalOptions{Ranker: opened(t, note(trained(t, config, rated, forRetriever(onCPU, retriever))))})
	return results
}

func TestALogInFilesGivesTheBitsOfOneInMemory(t *testing.T) {
	want := everyKindOfRun(t, 0)
	for i, got := range everyKindOfRun(t, 1) {
		if got != want[i] {
			t.Errorf("result %d is\n%s, want\n%s", i, got, want[i])
		}
	}
}

func TestRanksOnOneMachineReadTheLogOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	path, text := filepath.Join(t.TempDir(), "log.csv"), []byte("user,item,time\n")
	for _, e := range randomEvents(3, 40, 20) {
		text = fmt.Appendf(text, "%s,%s,%d\n", e.User, e.Item, e.Time.Unix())
	}
	testkit.Check(t, os.WriteFile(path, text, 0o600))
	fit := func(read func(*Group) (*dataset.Log, error)) string {
		models, _, errs := inRanks(t, 2, func(options Options) (*Trainer, error) {
			log, err := read(options.Group)
			if err != nil {
				return nil, err
			}
			t.Cleanup(log.Close)
			split, _ := log.Split(dataset.HoldoutLast)
			return New(smallConfig(t), split, options)
		})
		testkit.Check(t, errors.Join(errs...))
		return bitsOf(t, models[1])
	}
	want := fit(func(*Group) (*dataset.Log, error) {
		return dataset.Read(t.Context(), []string{path}, dataset.Options{})
	})
	if got := fit(func(g *Group) (*dataset.Log, error) { return g.Read(t.Context(), []string{path}, dataset.Options{}) }); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNthTimeIsThatOfTheSortedTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, span := range []int64{1, 50, 1 << 13, 1<<13 + 1, 1 << 30} {
		var events []dataset.Event
		var times []int64
		for range 300 {
			times = append(times, random.Int64N(span)+1)
			events = append(events, dataset.Event{User: fmt.Sprint(random.IntN(40)), Item: "a", Time: time.Unix(times[len(times)-1], 0)})
		}
		slices.Sort(times)
		for _, index := range []int{0, 100, 299} {
			got, older, all := nthTime(splitOf(t, events, dataset.HoldoutNone), selection{}, func(int) int { return index })
			if got != times[index] || older != slices.Index(times, got) || all != len(times) {
				t.Errorf("time %d of %d is %d after %d older ones, want %d", index, all, got, older, times[index])
			}
		}
	}
}
