package lease

import (
	"errors"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
)

func TestEveryCardIsTried(t *testing.T) {
	cards := []cuda.Card{{Ordinal: 0}, {Ordinal: 1, Supported: true}, {Ordinal: 2, Supported: true}}
	busy, host := errors.New("busy"), cpu.New()
	testkit.CloseLater(t, host)
	open := func(ordinal int) (kernels.Device, error) {
		if ordinal < 2 {
			return nil, []error{cuda.ErrUnavailable, busy}[ordinal]
		}
		return host, nil
	}
	if device, card, err := openFirst(cards, open); device != host || card.Ordinal != 2 || err != nil {
		t.Errorf("got card %d and error %v, want card 2", card.Ordinal, err)
	}
	_, _, err := openFirst(cards[:2], open)
	testkit.Fails(t, err, "cuda:0: no usable GPU; cuda:1: busy")
	if _, _, err := openFirst(nil, open); !errors.Is(err, cuda.ErrUnavailable) {
		t.Errorf("without cards: %v", err)
	}
}
