package tally

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// What tallies add to a model's file.
const (
	timeKey       = "transducer.tallied_through"
	idsName       = "tallies.ids"
	countsName    = "tallies.counts" // of each item: labelled, good, and its number of followers
	sumsName      = "tallies.sums"   // leads, follows and floor
	followersName = "tallies.followers"
	weightsName   = "tallies.weights"

	perItem = 3
)

// Store adds tallies, unless they are nil, to a file.
func (t *Tallies) Store(file *weights.File) {
	if t == nil {
		return
	}
	var counts, followers []int64
	var sums, pairs []float32
	for _, it := range t.items {
		counts, sums = append(counts, it.labelled, it.good, int64(len(it.followers))), append(sums, it.leads, it.follows, it.floor)
		last := int32(-1)
		for _, f := range it.followers { // as steps, which compress
			followers, pairs, last = append(followers, int64(f.item-last)), append(pairs, f.weight), f.item
		}
	}
	file.Metadata[timeKey] = strconv.FormatInt(t.Time, 10)
	vocab.StoreTexts(file.Tensors, idsName, t.ids.IDs)
	file.Tensors[countsName], file.Tensors[sumsName] = weights.FromInt64(counts, len(t.items), perItem), weights.FromFloat32(sums, len(t.items), perItem)
	file.Tensors[followersName], file.Tensors[weightsName] = weights.FromInt64(followers), weights.FromFloat32(pairs)
}

// Load is the reverse of Store.
func Load(file *weights.File) (*Tallies, error) {
	text, found := file.Metadata[timeKey]
	if !found {
		return nil, nil
	}
	t, err := load(file, text)
	if err != nil {
		return nil, fmt.Errorf("the ranker's tallies: %w", err)
	}
	return t, nil
}

var errRange = errors.New("a number is out of range")

func load(file *weights.File, through string) (_ *Tallies, err error) {
	time, timeErr := strconv.ParseInt(through, 10, 64)
	ids, idsErr := vocab.LoadTexts(file.Tensors, idsName)
	counts, countsErr := vocab.LoadIntegers(file.Tensors, countsName)
	steps, stepsErr := vocab.LoadIntegers(file.Tensors, followersName)
	sums, sumsErr := file.Float32(sumsName, len(ids), perItem)
	pairs, pairsErr := file.Float32(weightsName, len(steps))
	if err := cmp.Or(timeErr, idsErr, countsErr, stepsErr, sumsErr, pairsErr); err != nil {
		return nil, err
	}
	outOfRange := func(weight float32) bool { return !(weight >= 0 && weight <= 1e18) }
	if len(counts) != len(sums) || slices.ContainsFunc(sums, outOfRange) || slices.ContainsFunc(pairs, outOfRange) {
		return nil, errRange
	}
	t := &Tallies{Time: time, items: make([]item, len(ids))}
	if t.ids, err = vocab.New(ids, nil, nil); err != nil {
		return nil, err
	}
	followers := make([]follower, 0, len(steps))
	for i := range t.items {
		count, sum, first, last := counts[i*perItem:], sums[i*perItem:], len(followers), int64(-1)
		if count[1] < 0 || count[1] > count[0] || count[2] < 0 || count[2] > int64(len(steps)-first) {
			return nil, errRange
		}
		for _, step := range steps[first:][:count[2]] {
			if step < 1 || step >= int64(len(ids))-last {
				return nil, errRange
			}
			last += step
			followers = append(followers, follower{int32(last), pairs[len(followers)]})
		}
		t.items[i] = item{labelled: count[0], good: count[1], leads: sum[0], follows: sum[1], floor: sum[2], followers: followers[first:]}
	}
	if len(followers) != len(steps) {
		return nil, errRange
	}
	return t.summed(), nil
}
