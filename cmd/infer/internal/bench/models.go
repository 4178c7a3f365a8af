package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

const maxLen = 200

// size is a model with random weights.
type size struct {
	items, dim, blocks, heads int
	sparse                    bool // the item table trains with Adagrad
}

// The paper's HSTU-large, for MovieLens-1M and for MovieLens-20M.
var (
	small = size{items: 3952, dim: 50, blocks: 8, heads: 2}
	large = size{items: 131262, dim: 256, blocks: 16, heads: 8}
)

func modelBenchmarks() []Benchmark {
	batch, oneUser, manyUsers := kerneltest.Jagged(128, maxLen), []int{maxLen}, kerneltest.Jagged(1024, maxLen)
	benchmarks := []Benchmark{
		{Case: "T1", Pass: "step", work: "train on 128 × jagged 200; " + small.String(), run: training{small, batch}.run},
		{Case: "T2", Pass: "step", work: "train on 128 × jagged 200; " + large.String(), run: training{large, batch}.run},
		largeCatalogue("step", 10_000_000, batch), largeCatalogue("40M", 40_000_000, batch),
	}
	for _, c := range []struct {
		name, users string
		lengths     []int
	}{{"R1", "200 events", oneUser}, {"R2", "1024 × jagged 200", manyUsers}} {
		for _, blend := range []string{"", "+blend"} {
			for i, s := range []size{small, large} {
				work := fmt.Sprintf("top 10 for %s; %v", c.users, s)
				pass := serving{size: s, lengths: c.lengths, blend: blend != ""}
				benchmarks = append(benchmarks, Benchmark{Case: c.name, Pass: [...]string{"small", "large"}[i] + blend, work: work, run: pass.run})
			}
		}
	}
	return benchmarks
}

func (s size) String() string {
	return fmt.Sprintf("%d items, D %d, %d blocks, %d heads", s.items, s.dim, s.blocks, s.heads)
}

// trainer makes the same weights on any device.
func (s size) trainer(options model.Options) (*train.Trainer, error) {
	config, err := model.Preset("hstu-large")
	if err != nil {
		return nil, err
	}
	config.Dim, config.Blocks, config.Heads, config.MaxLen = s.dim, s.blocks, s.heads, maxLen
	config.Dropout, config.Negatives, config.Batch = 0.2, 128, 128
	if s.sparse {
		config.TableOptimizer = "adagrad"
		return train.NewForCount(config, s.items, train.Options{Options: options})
	}
	return train.NewForItems(config, s.ids(), train.Options{Options: options})
}

func (s size) ids() []string {
	ids := make([]string, s.items)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}

// histories gives each user one event more than their length: the last target, or the time of the request.
func (s size) histories(lengths []int) []dataset.History {
	random := rand.New(rand.NewPCG(1, 0))
	histories := make([]dataset.History, len(lengths))
	for user, length := range lengths {
		history := dataset.History{Times: kerneltest.EventTimes(random, 978300760, length+1)}
		for range history.Times {
			history.Items = append(history.Items, random.Int32N(int32(s.items)))
		}
		histories[user] = history
	}
	return histories
}

// wallClock times call after warming it up, and reports how much the device holds beyond before.
func wallClock(ctx context.Context, device kernels.Device, before int, call func() error) (result, error) {
	timed := func() (time.Duration, error) {
		start := time.Now()
		err := call()
		if err == nil {
			err = device.Wait()
		}
		return time.Since(start), err
	}
	const warmUps, warmUpTime = 3, 100 * time.Millisecond // long enough for an idle GPU to raise its clock
	for done, start := 0, time.Now(); done < warmUps || time.Since(start) < warmUpTime; done++ {
		if _, err := timed(); err != nil {
			return result{}, err
		}
	}
	timing, err := kerneltest.Repeat(ctx, timed)
	return result{Timing: timing, memory: device.Allocated() - before}, err
}

func within(got, want float32, bound float64) bool { return math.Abs(float64(got-want)) <= bound }

var onCPU = model.Options{Device: "cpu"}
