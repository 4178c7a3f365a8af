package train

import (
	"errors"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/ranks/rankstest"
	"github.com/transducer/transducer/model/internal/synthetic"
)

// inRanks fits a trainer on each of so many ranks of one process.
func inRanks(t *testing.T, size int, start func(Options) (*Trainer, error)) (models []*model.Snapshot, steps [][]Progress, errs []error) {
	models, steps, errs = make([]*model.Snapshot, size), make([][]Progress, size), make([]error, size)
	peers := rankstest.Groups(t, size)
	rankstest.Each(size, func(rank int) {
		options := onCPU
		options.Group = &Group{peers: peers[rank], bucketBytes: 1 << 10}
		trainer, err := start(options)
		if err == nil {
			if err = trainer.Fit(t.Context(), func(at Progress) { steps[rank] = append(steps[rank], at) }); err == nil {
				models[rank], err = trainer.Snapshot()
			}
			err = errors.Join(err, trainer.Close())
		}
		errs[rank] = errors.Join(err, options.Group.Close())
	})
	return models, steps, errs
}

func TestRanksGiveTheLossesOfOne(t *testing.T) {
	split := splitOf(t, cyclicEvents(25, 5), dataset.HoldoutNone) // the last step has one example
	uneven := splitOf(t, randomEvents(4, 40, 40), dataset.HoldoutNone)
	for name, recipe := range recipes {
		t.Run(name, func(t *testing.T) {
			for size, split := range map[int]*dataset.Split{2: uneven, 3: split} {
				config := smallConfig(t)
				setRecipe(&config, recipe)
				config.Epochs, config.Batch, config.Rate, config.Accumulate = 2, 6, 0.01, 2
				alone := testkit.Must(New(config, split, onCPU))(t)
				_, want := finished(t, alone)
				models, steps, errs := inRanks(t, size, func(options Options) (*Trainer, error) { return New(config, split, options) })
				testkit.Check(t, errors.Join(errs...))
				for rank := range size {
					if checkSameLosses(t, alone.lease.Device, steps[rank], want); models[rank].Describe().ID != models[0].Describe().ID {
						t.Errorf("rank %d of %d has other weights than rank 0", rank, size)
					}
				}
			}
		})
	}
}

func TestRanksStopEarlyTogether(t *testing.T) {
	config, split := stoppingConfig(t), splitOf(t, randomEvents(2, 60, 12), dataset.HoldoutLast)
	config.Refit = true
	models, _, errs := inRanks(t, 2, func(options Options) (*Trainer, error) { return New(config, split, options) })
	testkit.Check(t, errors.Join(errs...))
	if about := models[1].Describe(); about.ID != models[0].Describe().ID || about.Provenance.BestEpoch == 0 {
		t.Errorf("rank 1 ends with %+v", about.Provenance)
	}
}

func TestRanksMustAgree(t *testing.T) {
	config := smallConfig(t)
	splits := []*dataset.Split{splitOf(t, cyclicEvents(40, 5), dataset.HoldoutNone), splitOf(t, cyclicEvents(41, 5), dataset.HoldoutNone)}
	for says, start := range map[string]func(Options) (*Trainer, error){
		"logs": func(options Options) (*Trainer, error) { return New(config, splits[options.Group.Rank()], options) },
		"settings": func(options Options) (*Trainer, error) {
			seeded := config
			seeded.Seed = uint64(options.Group.Rank())
			return New(seeded, splits[0], options)
		},
	} {
		_, _, errs := inRanks(t, 2, start)
		for _, err := range errs {
			kerneltest.Refused(t, err, "ranks 0 and 1", says)
		}
	}
}

func TestSharesAreBalancedByTokens(t *testing.T) {
	examples := []example{{end: 100}, {end: 90}, {end: 4}, {end: 3}, {end: 3}}
	for _, peers := range rankstest.Groups(t, 2) {
		if rows := totalRows((&Group{peers: peers}).share(examples)); rows != 100 {
			t.Errorf("rank %d has %d of 200 events", peers.Rank, rows)
		}
	}
}

func TestRanksAgreeThroughEveryStage(t *testing.T) {
	split := splitOf(t, synthetic.CheckIns(3, 40), dataset.HoldoutAuto)
	models, _, errs := inRanks(t, 2, func(options Options) (*Trainer, error) { return New(tinyAuto(t), split, options) })
	testkit.Check(t, errors.Join(errs...))
	if first, second := models[0].Describe(), models[1].Describe(); first.ID != second.ID || first.Provenance.Report == nil || first.Blend.Keep == "unfitted" {
		t.Errorf("the ranks end with %+v and %+v", first, second)
	}
}
