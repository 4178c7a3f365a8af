package dataset

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Summary says what was read, so that a person can see a wrong column or unit.
type Summary struct {
	Files                int
	Users, Items, Events int   // kept
	First, Last          int64 // Unix seconds; 0 without times

	SkippedRows                 int // rows without a user or an item
	FilteredRows                int // by Options.Where
	LateEvents                  int // after Options.Until
	UnwantedEvents              int // of Options.DropItems
	DroppedUsers, DroppedEvents int // under Options.MinEvents

	Columns []string // the columns taken, once for each different layout
	Notes   []string // what was read but looks wrong
}

// String describes the log in a few lines.
func (s Summary) String() string {
	read := fmt.Sprintf("read %s of %s on %s", count(s.Events, "event"), count(s.Users, "user"), count(s.Items, "item"))
	if s.Files > 1 {
		read += " from " + count(s.Files, "file")
	}
	if s.First != 0 || s.Last != 0 {
		read += fmt.Sprintf(", %s to %s UTC", dateTime(s.First), dateTime(s.Last))
	}
	lines := []string{read}
	for _, columns := range s.Columns {
		lines = append(lines, "columns: "+columns)
	}
	lines = append(lines, s.losses()...)
	for _, note := range s.Notes {
		lines = append(lines, "note: "+note)
	}
	return strings.Join(lines, "\n")
}

// losses says what was read and not kept.
func (s Summary) losses() (lines []string) {
	add := func(n int, noun, format string) {
		if n > 0 {
			lines = append(lines, fmt.Sprintf(format, count(n, noun)))
		}
	}
	add(s.SkippedRows, "row", "skipped %s without a user or an item")
	add(s.FilteredRows, "row", "--where dropped %s")
	add(s.LateEvents, "event", "--until dropped %s")
	add(s.UnwantedEvents, "event", "--drop-items dropped %s")
	add(s.DroppedUsers, "user", "--min-events dropped %s with "+count(s.DroppedEvents, "event"))
	return lines
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func dateTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.DateTime) }

var roundedNumber = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

// What exports write for a missing value. The words could also be an item's own name.
var (
	databaseNulls = []string{"NULL", "null", `\N`}
	nullWords     = slices.Concat(databaseNulls, []string{"NaN", "nan", "None", "NA", "n/a", "N/A", "#N/A"})
)

// textFormula is how an export keeps a spreadsheet from dropping leading zeros.
var textFormula = regexp.MustCompile(`^=".*"$`)

// doubts lists the signs that an export damaged the log.
func doubts(log *Log) []string {
	var notes []string
	if log.Timed {
		notes = doubtsOfTimes(log.Summary.First, log.Summary.Last)
	}
	for _, ids := range [][]string{log.Users, log.Items} {
		if i := slices.IndexFunc(ids, roundedNumber.MatchString); i >= 0 {
			notes = append(notes, fmt.Sprintf("the id %q looks rounded by a spreadsheet, which merges different ids; export that column as text", ids[i]))
		}
		if i := slices.IndexFunc(ids, textFormula.MatchString); i >= 0 {
			notes = append(notes, fmt.Sprintf("the id %q is a spreadsheet's formula, and was read whole; export that column as plain text", ids[i]))
		}
		if i := slices.IndexFunc(ids, func(id string) bool { return hasWholeTwin(id, ids) }); i >= 0 {
			notes = append(notes, fmt.Sprintf("ids are text, so %q is not %q; export that column in one form", ids[i], strings.TrimSuffix(ids[i], ".0")))
		}
	}
	for _, null := range nullWords {
		if _, found := slices.BinarySearch(log.Users, null); found {
			notes = append(notes, fmt.Sprintf("%q was read as one user's id; leave the cell empty where the user is unknown", null))
		}
	}
	for _, null := range databaseNulls {
		if _, found := slices.BinarySearch(log.Items, null); found {
			notes = append(notes, fmt.Sprintf("%q was read as an item's id; leave the cell empty where there is no item", null))
		}
	}
	return notes
}

func doubtsOfTimes(first, last int64) (notes []string) {
	const yearSeconds = 365 * daySeconds
	switch {
	case first >= yearSeconds:
	case last >= 20*yearSeconds && first < -daySeconds:
		notes = append(notes, "some times are before 1970, long before the newest; look for a date that stands for an unknown one")
	case last >= 20*yearSeconds:
		notes = append(notes, "some times are in 1970, long before the newest; look for zeros, or for a row that was cut short")
	case first >= 0 && last < yearSeconds:
		notes = append(notes, "the times were read as Unix seconds and end in 1970; if they are a counter, their order holds but their gaps are wrong")
	}
	if last > time.Now().Unix()+daySeconds { // a day allows for a wrong zone
		notes = append(notes, "the newest event is in the future, and fine-tuning would find nothing new until then; --until leaves such events out")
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
