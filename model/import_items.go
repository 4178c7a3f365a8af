package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// trainedRows says which rows of the item table ever had a gradient, as Adam's moments show.
// It is nil if the checkpoint does not show this.
func trainedRows(checkpoint *weights.File, rows, cols int) []bool {
	// The optimiser numbers its parameters, so the table is known by its shape, or else by coming first.
	const first = "optimizer_state_dict/state/0/"
	var states []string
	for key, tensor := range checkpoint.Tensors {
		state, isMoment := strings.CutSuffix(key, "exp_avg_sq")
		if isMoment && strings.HasPrefix(key, "optimizer_state_dict/") && slices.Equal(tensor.Shape, []int{rows, cols}) {
			states = append(states, state)
		}
	}
	if slices.Contains(states, first) {
		states = []string{first}
	}
	if len(states) != 1 {
		return nil
	}
	trained := make([]bool, rows)
	for _, moment := range []string{"exp_avg", "exp_avg_sq"} { // a small gradient's square can round to 0
		values, err := checkpoint.Float32(states[0]+moment, rows, cols)
		if err != nil {
			return nil
		}
		for row := range trained {
			trained[row] = trained[row] || slices.ContainsFunc(values[row*cols:][:cols], func(value float32) bool { return value != 0 })
		}
	}
	if !slices.Contains(trained[arch.FirstItemRow:], true) { // an optimiser that has taken no step
		return nil
	}
	return trained
}

// chooseItems returns the model's items, by row. trained is nil where it is unknown.
func chooseItems(options ImportOptions, trained []bool, tableRows int) ([]ImportedItem, error) {
	items := slices.SortedFunc(slices.Values(options.Items), func(a, b ImportedItem) int { return cmp.Compare(a.Row, b.Row) })
	if options.Items == nil {
		if trained == nil && !options.AllRows {
			return nil, errors.New("it has no optimiser state to show which rows of its item table were trained, and the others would be recommended at random: " +
				"list the items with ImportOptions.Items or, if every row is an item, give ImportOptions.AllRows")
		}
		for row := arch.FirstItemRow; row < tableRows; row++ {
			items = append(items, ImportedItem{Row: row, ID: strconv.Itoa(row)})
		}
	}
	var kept, untrained []ImportedItem
	for i, item := range items {
		switch {
		case item.Row < arch.FirstItemRow || item.Row >= tableRows:
			return nil, fmt.Errorf("ImportOptions.Items gives %q row %d, and the items are in rows %d to %d", item.ID, item.Row, arch.FirstItemRow, tableRows-1)
		case i > 0 && item.Row == items[i-1].Row:
			return nil, fmt.Errorf("row %d is listed twice in ImportOptions.Items", item.Row)
		case trained == nil || trained[item.Row]:
			kept = append(kept, item)
		default:
			untrained = append(untrained, item)
		}
	}
	if len(untrained) == 0 {
		return items, nil
	}
	found := fmt.Sprintf("the optimiser state shows that %d of the %d rows were never trained, such as that of item %q", len(untrained), len(items), untrained[0].ID)
	switch {
	case options.AllRows:
		options.Logger.Warn(found + ": ImportOptions.AllRows keeps them, and they will be recommended at random")
		return items, nil
	case len(kept) == 0:
		return nil, errors.New("the optimiser state shows that no row in ImportOptions.Items was trained")
	}
	options.Logger.Warn(found + ": they are left out")
	return kept, nil
}

// importVocabulary returns the vocabulary, and the checkpoint's row for each row of the new table.
func importVocabulary(items []ImportedItem) (*vocab.Vocabulary, []int, error) {
	rows := make([]int, arch.FirstItemRow, arch.FirstItemRow+len(items))
	var ids, labels []string
	for _, item := range items {
		rows, ids, labels = append(rows, item.Row), append(ids, item.ID), append(labels, item.Label)
	}
	if cmp.Or(labels...) == "" {
		labels = nil
	}
	vocabulary, err := vocab.New(ids, labels, nil)
	return vocabulary, rows, err
}

func selectRows(values []float32, cols int, rows []int) []float32 {
	selected := make([]float32, 0, len(rows)*cols)
	for _, row := range rows {
		selected = append(selected, values[row*cols:][:cols]...)
	}
	return selected
}
