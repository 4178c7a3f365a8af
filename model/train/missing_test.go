package train_test

import (
	"errors"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

func TestAMissingModelOrLogIsAnError(t *testing.T) {
	if _, err := train.FineTune(nil, train.FineTuneConfig(nil), nil, train.Tuning{}, train.Options{}); !errors.Is(err, model.ErrInvalid) {
		t.Errorf("no model: %v", err)
	}
	if _, err := train.New(testkit.Must(model.Preset("hstu"))(t), &dataset.Split{}, train.Options{}); !errors.Is(err, model.ErrInvalid) {
		t.Errorf("no log: %v", err)
	}
}
