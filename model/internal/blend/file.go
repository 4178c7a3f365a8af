package blend

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/transducer/transducer/weights"
)

// A file keeps the counts and the weights as tensors, and the rest as JSON.
const (
	metadataKey = "transducer.blend"
	countsName  = "blend.counts"
	weightsName = "blend.weights" // for each use, the served and then the fitted ones
	// The weights that only a catalogue gives a use to are in the JSON instead.
	catalogueAt  = trendAt + describedInput
	catalogueLen = outputAt - catalogueAt
)

type stored struct {
	Time  int64 `json:"time"`
	Daily bool  `json:"daily"`
	Acted bool  `json:"acted,omitempty"`
	Fits  [uses]struct {
		Choice    string                   `json:"choice"`
		Cases     float64                  `json:"cases"`
		Merits    []float64                `json:"merits"`
		Catalogue [2][catalogueLen]float32 `json:"catalogue,omitzero"`
	} `json:"fits"`
}

// Store adds a blend, unless it is nil, to a file. It refuses one that is not finite.
func (b *Blend) Store(file *weights.File) error {
	if b == nil {
		return nil
	}
	state := stored{Time: b.Counts.Time, Daily: b.Daily, Acted: b.Acted}
	length := storedLen(b.Acted)
	var values []float32
	for use, fit := range b.fits() {
		state.Fits[use].Choice, state.Fits[use].Cases, state.Fits[use].Merits = fit.Choice, fit.Cases, fit.Merits
		for i, w := range []*Weights{&fit.Served, &fit.Fitted} {
			values = slices.Concat(values, w[:catalogueAt], w[outputAt:length])
			copy(state.Fits[use].Catalogue[i][:], w[catalogueAt:])
		}
	}
	text, textErr := json.Marshal(state)
	file.Metadata[metadataKey] = string(text)
	_, weightsErr := file.Put(weightsName, weights.F32, values, 2*int(uses), length-catalogueLen)
	_, countsErr := file.Put(countsName, weights.F32, b.Counts.Decayed, len(b.Counts.Decayed)/spans, spans)
	return errors.Join(textErr, weightsErr, countsErr)
}

// Load is the reverse of Store, for a model of so many items.
func Load(file *weights.File, items int) (*Blend, error) {
	text, found := file.Metadata[metadataKey]
	if !found {
		return nil, nil
	}
	var state stored
	stateErr := json.Unmarshal([]byte(text), &state)
	length := storedLen(state.Acted)
	values, weightsErr := file.Float32(weightsName, 2*int(uses), length-catalogueLen)
	counts, countsErr := file.Float32(countsName, items, spans)
	if err := cmp.Or(stateErr, weightsErr, countsErr); err != nil {
		return nil, fmt.Errorf("the blend: %w", err)
	}
	var whole []float32
	for i, set := range slices.Collect(slices.Chunk(values, length-catalogueLen)) {
		whole = slices.Concat(whole, set[:catalogueAt], state.Fits[i/2].Catalogue[i%2][:], set[catalogueAt:])
	}
	// Within these bounds every score is finite.
	const largestWeight, largestCount = 1e6, 1e18
	if slices.ContainsFunc(whole, func(w float32) bool { return !(max(w, -w) <= largestWeight) }) ||
		slices.ContainsFunc(counts, func(c float32) bool { return !(c >= 0 && c <= largestCount) }) {
		return nil, errors.New("the blend has a weight or a count that is out of range")
	}
	b := &Blend{Counts: Counts{Time: state.Time, Decayed: slices.Clone(counts)}, Daily: state.Daily, Acted: state.Acted}
	for use, fit := range b.fits() {
		fit.Choice, fit.Cases, fit.Merits = state.Fits[use].Choice, state.Fits[use].Cases, state.Fits[use].Merits
		copy(fit.Served[:length], whole[2*use*length:])
		copy(fit.Fitted[:length], whole[(2*use+1)*length:])
		if !(fit.Served.Sequence() > 0) || fit.Cases < 0 {
			return nil, errors.New("the blend gives the network no weight")
		}
	}
	return b, nil
}
