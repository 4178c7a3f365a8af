package dataset

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/dataset/internal/scan"
)

// What exports write for a missing value. The words could also be an item's own name.
var (
	databaseNulls = []string{"NULL", "null", databaseNull}
	nullWords     = slices.Concat(databaseNulls, []string{"NaN", "nan", "None", "NA", "n/a", "N/A", "#N/A"})
)

// numPyFloat is how NumPy prints a large number in a list of floats.
var numPyFloat = regexp.MustCompile(`^\d\.\d+e\+\d\d$`)

func isRounded(id string) bool {
	return strings.Contains(id, "+") && (scan.IsRounded([]byte(id)) || numPyFloat.MatchString(id))
}

// textFormula is how an export keeps a spreadsheet from dropping leading zeros.
var textFormula = regexp.MustCompile(`^=".*"$`)

func isTextFormula(id string) bool { return strings.HasPrefix(id, "=") && textFormula.MatchString(id) }

// doubts lists the signs that an export damaged the log.
func doubts(log *Log) []string {
	var notes []string
	if log.Timed {
		notes = doubtsOfTimes(log.Summary.First, log.Summary.Last)
	}
	for _, ids := range [][]string{log.Users, log.Items} {
		if i := spread.IndexFunc(ids, isRounded); i >= 0 {
			notes = append(notes, fmt.Sprintf("the id %q looks rounded by a spreadsheet or another program, which merges different ids; export that column as text", ids[i]))
		}
		if i := spread.IndexFunc(ids, isTextFormula); i >= 0 {
			notes = append(notes, fmt.Sprintf("the id %q is a spreadsheet's formula, and was read whole; export that column as plain text", ids[i]))
		}
		if i := spread.IndexFunc(ids, func(id string) bool { return hasWholeTwin(id, ids) }); i >= 0 {
			notes = append(notes, fmt.Sprintf("ids are text, so %q is not %q; export that column in one form", ids[i], strings.TrimSuffix(ids[i], ".0")))
		}
	}
	if slices.Contains(log.Options.Missing, noMissingWords) {
		return notes
	}
	for _, null := range nullWords {
		if _, found := slices.BinarySearch(log.Users, null); found {
			notes = append(notes, fmt.Sprintf("%q was read as one user's id; if it stands for an unknown user, give Options.Missing=%[1]s", null))
		}
	}
	for _, null := range databaseNulls {
		if _, found := slices.BinarySearch(log.Items, null); found {
			notes = append(notes, fmt.Sprintf("%q was read as an item's id; if it stands for no item, give Options.Missing=%[1]s", null))
		}
	}
	return notes
}

func doubtsOfTimes(first, last int64) (notes []string) {
	switch {
	case first >= yearSeconds:
	case last >= 20*yearSeconds && first < -daySeconds:
		notes = append(notes, "some times are before 1970, long before the newest; look for a date that stands for an unknown one")
	case last >= 20*yearSeconds:
		notes = append(notes, "some times are in 1970, long before the newest; look for zeros, or for a row that was cut short")
	case first >= 0 && last < yearSeconds:
		notes = append(notes, "the times were read as Unix seconds and end in 1970; if they are a counter, their order holds but their gaps are wrong")
	}
	return notes
}

// hasWholeTwin finds 12.0 beside 12, as pandas writes a column with and without gaps.
func hasWholeTwin(id string, sorted []string) bool {
	whole, found := strings.CutSuffix(id, ".0")
	if found {
		_, found = slices.BinarySearch(sorted, whole)
	}
	return found
}
