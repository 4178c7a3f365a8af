package dataset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Options says how to read a log. The zero value recognises the format and the
// usual column names, and keeps every event. Errors name each option as the flag
// of the infer command that sets it. A model stores the options' JSON.
type Options struct {
	// Format is "table", "sequences" (a line is a user, then items), "jsonl" or
	// "parquet". By default each file's is recognised from its content.
	Format string `json:"format,omitempty"`
	// Header is "yes" or "no", for a table whose first row could be either.
	Header string `json:"header,omitempty"`

	// A column is given by its name, in any case, or by its position from 1.
	User   string `json:"user,omitempty"`
	Item   string `json:"item,omitempty"`
	Time   string `json:"time,omitempty"`   // "none" reads the log without times
	Action string `json:"action,omitempty"` // what the user did, such as a click or a rating; never guessed
	Label  string `json:"label,omitempty"`  // an item's display name; never guessed
	// Columns are further columns to keep with each event, such as a ranker's context.
	Columns []string `json:"columns,omitempty"`
	// Labels is the path of a table of items and their display names. Label is then a column of that table.
	Labels string `json:"-"`

	// Timezone is the IANA zone of times that name none, and of days. The default is UTC.
	Timezone string `json:"timezone,omitempty"`
	// DateOrder is "dmy" or "mdy", for dates such as 03/04/2024. It is needed
	// only when no date in the log settles the question.
	DateOrder string `json:"date_order,omitempty"`
	// TimeUnit is "days" or "seconds", for times such as 45322.5, which could be a spreadsheet's day numbers.
	TimeUnit string `json:"time_unit,omitempty"`

	// Where keeps the rows that meet every condition, such as "Quantity>0" or "event=view,cart".
	Where []string `json:"where,omitempty"`
	// DropItems are ids whose events are dropped.
	DropItems []string `json:"drop_items,omitempty"`
	// Until drops the events after a moment, or after the end of a date. It is
	// not stored, since the next log is read for its later events.
	Until string `json:"-"`
	// MinEvents drops the users who have fewer events after the other filters.
	MinEvents int `json:"min_events,omitempty"`
}

const (
	noTimeColumn = "none"

	formatTable     = "table"
	formatSequences = "sequences"
	formatJSONLines = "jsonl"
	formatParquet   = "parquet"

	unitDays    = "days"
	unitSeconds = "seconds"

	withHeader = "yes"
	noHeader   = "no"
)

// Remembered returns the options that a model stored, as its Provenance.Log. An imported model has none.
func Remembered(stored json.RawMessage) (options Options, err error) {
	if len(stored) > 0 {
		if err := json.Unmarshal(stored, &options); err != nil {
			return Options{}, fmt.Errorf("the model's record of how its log was read: %w", err)
		}
	}
	return options, nil
}

// Validate finds the faults that need no file to be seen.
func (o Options) Validate() error {
	if o.MinEvents < 0 {
		return fmt.Errorf("--min-events is %d; it must not be negative", o.MinEvents)
	}
	_, zoneErr := newClock(o)
	_, untilErr := o.end()
	_, whereErr := parseConditions(o)
	return cmp.Or(
		checkChoice("format", o.Format, formatTable, formatSequences, formatJSONLines, formatParquet),
		checkChoice("header", o.Header, withHeader, noHeader),
		checkChoice("time-unit", o.TimeUnit, unitDays, unitSeconds),
		checkChoice("date-order", o.DateOrder, dayFirst, monthFirst),
		zoneErr, untilErr, whereErr)
}

func checkChoice(flag, given string, choices ...string) error {
	if given == "" || slices.Contains(choices, given) {
		return nil
	}
	last := len(choices) - 1
	return fmt.Errorf("--%s is %q; it must be %s or %s", flag, given, strings.Join(choices[:last], ", "), choices[last])
}
