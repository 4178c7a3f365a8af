package train

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/synthetic"
)

// A gradient that grew after its bucket was sent would lose that part. Rank 1 joins launches and rank 0 does not, so their buckets are whole in other orders.
func TestOverlappedSumsHaveTheBitsOfOneAllReduce(t *testing.T) {
	events, catalogue := synthetic.Shop(1, 40)
	split := splitOf(t, events, dataset.HoldoutNone)
	for _, c := range []struct {
		preset, table string
		features      *dataset.Catalogue
		chainWidth    int // below the model's, products are folded and not chained
	}{
		{"hstu", "adamw", nil, 256}, {"hstu", "adagrad", catalogue, 256}, {"sasrec", "adamw", catalogue, 256}, {"transformer", "adamw", nil, 256}, {"ranker", "adagrad", nil, 256},
		{"hstu", "adamw", nil, 8}, {"ranker", "adamw", nil, 8},
	} {
		config := testkit.Must(model.Preset(c.preset))(t)
		config.Dim, config.MaxLen, config.Negatives, config.TableOptimizer = 16, 8, 4, c.table
		config.Epochs, config.Patience, config.Refit, config.Windows, config.Batch, config.Accumulate = 1, 0, false, "", 13, 2
		var ids []string
		for _, bucketBytes := range []int{math.MaxInt, 1, 4 << 10} {
			models, _, errs := inRanks(t, 2, func(options Options) (*Trainer, error) {
				spy := &kerneltest.Spy{Device: cpu.New(), ChainWidth: new(c.chainWidth * options.Group.Rank())}
				testkit.CloseLater(t, spy)
				options.Options, options.Catalogue, options.Group.bucketBytes = model.Options{Backend: spy}, c.features, bucketBytes
				return New(config, split, options)
			})
			testkit.Check(t, errors.Join(errs...))
			ids = append(ids, models[0].Describe().ID, models[1].Describe().ID)
		}
		if len(slices.Compact(slices.Clone(ids))) > 1 {
			t.Errorf("%s with %s: the models are %v", c.preset, c.table, ids)
		}
	}
}

// sumsSpy notes, in order, the parts of a plan and the reads by which the host's transport starts a sum.
type sumsSpy struct {
	kernels.Device
	calls []byte
}

func (s *sumsSpy) Record(launches func() error) (kernels.Program, error) {
	program, err := s.Device.Record(launches)
	return notedProgram{program, s}, err
}

type notedProgram struct {
	kernels.Program
	spy *sumsSpy
}

func (p notedProgram) Run() error {
	p.spy.calls = append(p.spy.calls, 'p')
	return p.Program.Run()
}

func (s *sumsSpy) Read(dst []byte, src kernels.Buffer, offset int) error {
	if len(dst) >= 512 {
		s.calls = append(s.calls, 's')
	}
	return s.Device.Read(dst, src, offset)
}

func TestSumsStartWhileTheBackwardPassGoesOn(t *testing.T) {
	split := splitOf(t, cyclicEvents(8, 5), dataset.HoldoutNone)
	for _, width := range []int{0, 256} {
		_, _, errs := inRanks(t, 2, func(options Options) (*Trainer, error) {
			spy := &sumsSpy{Device: &kerneltest.Spy{Device: cpu.New(), ChainWidth: &width}}
			testkit.CloseLater(t, spy)
			options.Options = model.Options{Backend: spy}
			config := smallConfig(t)
			config.Epochs = 1
			trainer, err := New(config, split, options)
			if err != nil {
				return nil, err
			}
			spy.calls = nil
			_, err = trainer.Step(t.Context(), []dataset.History{split.Train(0), split.Train(1)})
			// Each part of the plan ends where a bucket is whole, and that is sent before the next part.
			if calls := string(spy.calls); strings.Count(calls, "p") < 4 || strings.Contains(calls, "pp") || !strings.HasSuffix(calls, "s") {
				t.Errorf("with chains of width %d, the parts and sums are %s", width, calls)
			}
			return trainer, err
		})
		testkit.Check(t, errors.Join(errs...))
	}
}
