package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

// The CPU evaluates so many users again, and makes the lists of some of those.
const (
	sampledUsers = 1000
	sampledLists = 8
)

func (r *jobRun) checkSummary(got dataset.Summary) error {
	if users, items := withAtLeast(r.userEvents, 1), withAtLeast(r.itemEvents, 1); got.Events != r.events || got.Users != users || got.Items != items {
		return fmt.Errorf("got %d events of %d users on %d items, want %d of %d on %d", got.Events, got.Users, got.Items, r.events, users, items)
	}
	return nil
}

func (r *jobRun) checkSteps(steps []train.Progress) error {
	got, want := 0, 0
	for _, step := range steps {
		got += step.Tokens
	}
	for _, events := range r.userEvents {
		want += min(max(int(events)-2, 0), maxLen) // the first has no history, and the last is held out
	}
	if got != want {
		return fmt.Errorf("%d events were predicted, want %d", got, want)
	}
	if first, mean := steps[0].Loss, steps[len(steps)-1].EpochLoss; len(steps) > 1 && !(mean < first) {
		return fmt.Errorf("the first loss is %v, and the mean of %d steps %v", first, len(steps), mean)
	}
	return nil
}

// onCPU gives use the saved model, and the log of the sampled users.
func (r *jobRun) onCPU(use func(*model.Model, *dataset.Log) error) (err error) {
	log, err := dataset.FromEvents(r.samples, dataset.Options{})
	if err != nil {
		return err
	}
	peer, err := model.Load(r.modelPath, onCPU)
	if err != nil {
		return err
	}
	return errors.Join(use(peer, log), peer.Close())
}

func (r *jobRun) checkModel() error {
	snapshot, err := model.Read(r.modelPath)
	if err != nil {
		return err
	}
	if got, want := snapshot.Describe().Provenance.Users, withAtLeast(r.userEvents, 3); got != want {
		return fmt.Errorf("the file's model has learnt from %d users, want %d", got, want)
	}
	return nil
}

// checkReport allows the sample's figures the error that their number gives them.
func (r *jobRun) checkReport(ctx context.Context, got *train.Report) error {
	if want := withAtLeast(r.userEvents, 2); got.Users != want || got.Targets != want {
		return fmt.Errorf("got %d targets of %d users, want %d", got.Targets, got.Users, want)
	}
	return r.onCPU(func(peer *model.Model, log *dataset.Log) error {
		split, err := log.Split(dataset.HoldoutLast)
		if err != nil {
			return err
		}
		sample, err := train.Evaluate(ctx, peer, split, train.EvalOptions{AllowTrained: true})
		if err != nil {
			return err
		}
		for _, name := range []string{"hr@10", "hr@50", "ndcg@10", "mrr"} {
			mean, _ := got.Get(name)
			want, _ := sample.Get(name)
			// A metric from 0 to 1 has a variance of at most its mean.
			if count := float64(sample.Targets); !(math.Abs(mean-want) <= 4*math.Sqrt(mean/count)+2/count) {
				return fmt.Errorf("%s is %.4f, and %.4f for %d users on the CPU", name, mean, want, sample.Targets)
			}
		}
		return nil
	})
}

func (r *jobRun) checkLists(ctx context.Context) error {
	type row struct {
		User  string  `parquet:"user"`
		Item  string  `parquet:"item"`
		Score float32 `parquet:"score,optional"`
	}
	file, err := os.Open(r.listsPath)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	table := parquet.NewGenericReader[row](file)
	if want := int64(top * withAtLeast(r.userEvents, 1)); table.NumRows() != want {
		return fmt.Errorf("got %d rows, want %d", table.NumRows(), want)
	}
	_, _, now := r.event(r.events - 1)
	return r.onCPU(func(peer *model.Model, log *dataset.Log) error {
		for user := 0; user < len(log.Users); user += max(len(log.Users)/sampledLists, 1) {
			id, history, rows := log.Users[user], log.History(user), make([]row, top)
			if err := table.SeekToRow(int64(top * r.usersBefore(id))); err != nil {
				return err
			}
			var reply model.Reply
			for read := 0; read < top; read++ {
				if count, err := table.Read(rows[read:][:1]); count == 0 {
					return cmp.Or(err, io.ErrNoProgress)
				} else if rows[read].User != id {
					return fmt.Errorf("the rows of user %s have one of %s", id, rows[read].User)
				}
				reply.Items = append(reply.Items, model.Scored{Item: rows[read].Item, Score: rows[read].Score})
			}
			request := model.Request{Now: time.Unix(now, 0)}
			for event, item := range history.Items {
				request.History = append(request.History, model.Event{Item: log.Items[item], Time: time.Unix(history.Times[event], 0)})
			}
			if err := compareReply(ctx, peer, request, reply); err != nil {
				return fmt.Errorf("user %s: %w", id, err)
			}
		}
		return nil
	})
}

// usersBefore counts those whose ids sort before one.
func (r *jobRun) usersBefore(id string) (count int) {
	own, other := []byte(id), []byte{}
	for user, events := range r.userEvents {
		if other = r.appendUser(other[:0], user); events > 0 && bytes.Compare(other, own) < 0 {
			count++
		}
	}
	return count
}
