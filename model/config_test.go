package model_test

import (
	"math"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/train"
)

func TestPresetsHaveThePapersSizes(t *testing.T) {
	items := make([]string, 3952)
	for i := range items {
		items[i] = itemID(i)
	}
	for name, want := range map[string]int{"hstu": 234_400, "hstu-large": 313_000} {
		trainer := testkit.Must(train.NewForItems(testkit.Must(model.Preset(name))(t), items, train.Options{Options: model.Options{Device: "cpu"}}))(t)
		testkit.CloseLater(t, trainer)
		if got := testkit.Must(trainer.Snapshot())(t).Describe().Parameters; got != want {
			t.Errorf("%s has %d parameters, want %d", name, got, want)
		}
	}
	_, err := model.Preset("huge")
	kerneltest.Refused(t, err, "hstu-large")
}

func TestValidateNamesTheField(t *testing.T) {
	for field, spoil := range map[string]func(*model.Config){
		"architecture": func(c *model.Config) { c.Architecture = "lstm" },
		"dim":          func(c *model.Config) { c.Dim = 4097 },
		"blocks":       func(c *model.Config) { c.Blocks = 0 },
		"heads":        func(c *model.Config) { c.Heads, c.HeadSize = 65, 57 },
		"head_size":    func(c *model.Config) { c.HeadSize = 257 },
		"max_len":      func(c *model.Config) { c.MaxLen = -1 },
		"dropout":      func(c *model.Config) { c.Dropout = 1 },
		"temperature":  func(c *model.Config) { c.Temperature = 0 },
		"negatives":    func(c *model.Config) { c.Negatives = 0 },
		"batch":        func(c *model.Config) { c.Batch = math.MaxInt },
		"epochs":       func(c *model.Config) { c.Epochs = -1 },
		"rate":         func(c *model.Config) { c.Rate = float32(math.NaN()) },
		"weight_decay": func(c *model.Config) { c.WeightDecay = -1 },
	} {
		config := smallConfig(t)
		spoil(&config)
		refusedField(t, config.Validate(), field, field)
	}
}

func TestShapesThatAreRefused(t *testing.T) {
	for says, shape := range map[string]model.Config{
		`architecture: this program has no kind of block ""`: {Architecture: "hstu+"},
		"blocks: 2 is fewer than the 3":                      {Architecture: "hstu+hstu+transformer"},
		"key_heads: 3 does not divide the 4 heads":           {Architecture: "transformer", KeyHeads: 3},
		"key_heads: -2 is not from":                          {Architecture: "transformer", KeyHeads: -2},
		"key_heads: only transformer blocks":                 {Architecture: "sasrec", KeyHeads: 2},
		"feed_forward: 1048576 is not from":                  {Architecture: "sasrec", FeedForward: 1 << 20},
		"feed_forward: only sasrec and transformer blocks":   {Architecture: "stu", FeedForward: 8},
	} {
		config := smallConfig(t)
		config.Architecture, config.Heads, config.KeyHeads, config.FeedForward = shape.Architecture, 4, shape.KeyHeads, shape.FeedForward
		kerneltest.Refused(t, config.Validate(), says)
	}
}

func TestOpenDevice(t *testing.T) {
	for _, name := range []string{"gpu", "cuda:", "cuda:-1", "cuda:x", "CPU"} {
		_, _, err := model.OpenDevice(name)
		kerneltest.Refused(t, err, name)
	}
	auto, reason, err := model.OpenDevice("auto")
	testkit.Check(t, err)
	testkit.CloseLater(t, auto)
	gpu, _, err := model.OpenDevice("cuda")
	if err == nil {
		testkit.CloseLater(t, gpu)
	}
	if hasGPU := strings.HasPrefix(auto.Info().ID, "cuda"); hasGPU != (err == nil) || !hasGPU && reason != err.Error() {
		t.Errorf("auto chose %s because %q, and cuda gives %v", auto.Info().ID, reason, err)
	}
}
