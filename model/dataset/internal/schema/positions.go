package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	amount = regexp.MustCompile(`^-?\d+[.,]\d*[1-9]\d*$`)
	// Amazon's files of ratings have the reviewer first in some years, and the item in others.
	amazonReviewer = regexp.MustCompile(`^A[0-9A-Z]{11,}$`)
)

func isRating(value []byte) bool {
	stars, err := strconv.ParseFloat(strings.Replace(string(value), ",", ".", 1), 64)
	return err == nil && 0 <= stars && stars <= 10
}

func all(values [][]byte, fits func([]byte) bool) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, func(value []byte) bool { return !fits(value) })
}

// IsRatings reports whether the first four columns are those of MovieLens: user, item, a small rating and Unix time.
func (l *Layout) IsRatings() bool {
	isUnixTime := func(value []byte) bool { return !bytes.ContainsAny(value, "-/:") }
	return all(l.filled(2), isRating) && l.kind(3).IsTime() && all(l.filled(3), isUnixTime) &&
		!l.holdsDates(0) && !l.holdsDates(1) && !all(l.filled(1), amazonReviewer.Match)
}

func (l *Layout) holdsDates(column int) bool {
	return l.kind(column).IsTime() && bytes.ContainsAny(l.filled(column)[0], "-/:")
}

// SuggestPositions spells the options that the values of a table without a header make likely.
func (o Options) SuggestPositions(l *Layout) string {
	timeColumn := l.likeliestTime()
	var ids, others []int
	for column := range min(l.Width, MaxSampledColumns) {
		values := l.filled(column)
		isConstant := len(values) > 1 && all(values, func(value []byte) bool { return bytes.Equal(value, values[0]) })
		switch {
		case column == timeColumn:
		case len(values) == 0 || l.holdsDates(column) || slices.ContainsFunc(values, amount.Match):
			others = append(others, column)
		case len(ids) > 0 && (isConstant || all(values, isRating)): // a log may start with many rows of one user
			others = append(others, column)
		default:
			ids = append(ids, column)
		}
	}
	likely := slices.Concat(ids, others, []int{0, 1})[:2]
	if slices.Sort(likely); likely[1] < l.Width && all(l.filled(likely[1]), amazonReviewer.Match) {
		slices.Reverse(likely)
	}
	advice := fmt.Sprintf("Options.User=%s Options.Item=%s ", cmp.Or(o.User.Given, strconv.Itoa(likely[0]+1)), cmp.Or(o.Item.Given, strconv.Itoa(likely[1]+1)))
	if timeColumn != Absent {
		return advice + "Options.Time=" + l.Name(timeColumn)
	}
	return advice + "Options.Time=none (no column holds dates or recent Unix times), or Options.Format=sequences if a line is a user and then items"
}
