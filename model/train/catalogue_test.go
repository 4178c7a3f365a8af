package train

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
)

// stockList describes a log's items, and one more.
func stockList(log *dataset.Log, extra string) *dataset.Catalogue {
	table := &dataset.Catalogue{Items: append(slices.Clone(log.Items), extra), Columns: []dataset.Attribute{{Name: "shelf"}, {Name: "stock"}}}
	for row := range table.Items {
		table.Columns[0].Cells, table.Columns[1].Cells = append(table.Columns[0].Cells, fmt.Sprint("s", row%3)), append(table.Columns[1].Cells, fmt.Sprint(row))
	}
	return table
}

func stockOf(t *testing.T, snapshot *model.Snapshot, id string) float64 {
	t.Helper()
	file := inside.File(snapshot)
	item, known := file.Vocabulary.Find(id)
	if !known || file.Catalogue.Len() != file.Vocabulary.Len() {
		t.Fatalf("%s is unknown, or %d items have %d rows", id, file.Vocabulary.Len(), file.Catalogue.Len())
	}
	return file.Catalogue.Column("stock").Number(int(item))
}

func TestACheckpointKeepsTheCatalogueAndTakesANewerOne(t *testing.T) {
	config, split := stagedRun(t)
	options := onCPU
	options.Catalogue, options.Features, options.Checkpoints.Path = stockList(split.Log, "unsold"), []string{"shelf"}, filepath.Join(t.TempDir(), "run")
	want, _ := trained(t, config, split, Options{Options: options.Options, Catalogue: options.Catalogue, Features: options.Features})
	if err := interrupt(t, testkit.Must(New(config, split, options))(t), 1); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	c := testkit.Must(ReadCheckpoint(options.Checkpoints.Path))(t)
	resume := func(table *dataset.Catalogue, features ...string) (*Trainer, error) {
		return Resume(c, config, split, Options{Options: options.Options, Catalogue: table, Features: features})
	}
	for _, table := range []*dataset.Catalogue{nil, options.Catalogue} {
		if got, _ := finished(t, testkit.Must(resume(table))(t)); got.Describe().ID != want.Describe().ID {
			t.Errorf("%v differ", changedTensors(t, got, want))
		}
	}
	last := float64(len(split.Log.Items))
	if got, _ := finished(t, testkit.Must(resume(stockList(split.Log, "newer"), "shelf"))(t)); stockOf(t, got, "newer") != last || stockOf(t, got, "unsold") != last {
		t.Error("an item lost its stock")
	}
	_, err := resume(options.Catalogue, "stock")
	testkit.Fails(t, err, "resuming cannot change")
}

func TestUpdatingACatalogueChangesNoOtherScore(t *testing.T) {
	config, split := stagedRun(t)
	options := onCPU
	options.Catalogue = stockList(split.Log, "unsold")
	before, _ := trained(t, config, split, options)
	ids := split.Log.Items
	update := &dataset.Catalogue{Items: []string{"new", ids[0]}, Columns: []dataset.Attribute{{Name: "Stock", Cells: []string{"5", "77"}}, {Name: "zip", Cells: []string{"10115"}}}}
	after := testkit.Must(UpdateCatalogue(before, update, UpdateOptions{Kinds: []string{"zip:number"}}))(t)
	var scores [2][]model.Scored
	for i, snapshot := range []*model.Snapshot{before, after} {
		m := testkit.Must(snapshot.Open(options.Options))(t)
		scores[i] = testkit.Must(m.Score(t.Context(), model.Request{History: []model.Event{{Item: ids[1]}}}, ids))(t).Items
		testkit.Check(t, m.Close())
	}
	zip := after.Describe().Columns[2]
	if !reflect.DeepEqual(scores[0], scores[1]) || zip != (model.Column{Name: "zip", Kind: "number", Filled: 1}) ||
		stockOf(t, after, "new") != 5 || stockOf(t, after, ids[0]) != 77 || stockOf(t, after, ids[1]) != 1 || stockOf(t, before, ids[0]) != 0 {
		t.Errorf("got %+v and %v, after %v", zip, scores[1], scores[0])
	}
	_, err := UpdateCatalogue(before, update, UpdateOptions{Kinds: []string{"shelf:text"}})
	testkit.Fails(t, err, "does not learn from")
}

func TestTheCheckpointOfAModelOfFormat3Resumes(t *testing.T) {
	config, split := stagedRun(t)
	c, options := testkit.Must(ReadCheckpoint("../../testdata/tiny-catalogue.checkpoint"))(t), onCPU
	options.Catalogue = stockList(split.Log, "unsold")
	trainer := testkit.Must(Resume(c, config, split, options))(t)
	got, gotSteps := finished(t, trainer)
	_, wantSteps := trained(t, config, split, options)
	checkSameLosses(t, trainer.lease.Device, gotSteps, wantSteps[gotSteps[0].Step-1:])
	if c.Describe().Format != 3 || stockOf(t, got, "unsold") != float64(len(split.Log.Items)) {
		t.Errorf("from %+v to %+v", c.Describe(), got.Describe())
	}
}
