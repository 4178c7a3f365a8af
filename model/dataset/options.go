package dataset

import (
	"cmp"
	"encoding/json"
	"fmt"
)

// Options says how to read a log. The zero value recognises the format and the
// usual column names, and keeps every event. Errors name each option as the flag
// of the infer command that sets it. A model stores the options' JSON.
type Options struct {
	// A column is given by its name, in any case, or by its position from 1.
	User   string `json:"user,omitempty"`
	Item   string `json:"item,omitempty"`
	Time   string `json:"time,omitempty"`   // "none" reads the log without times
	Action string `json:"action,omitempty"` // what the user did, such as a click or a rating; never guessed
	Label  string `json:"label,omitempty"`  // an item's display name; never guessed

	// Timezone is the IANA zone of times that name none, and of days. The default is UTC.
	Timezone string `json:"timezone,omitempty"`
	// DateOrder is "dmy" or "mdy", for dates such as 03/04/2024. It is needed
	// only when no date in the log settles the question.
	DateOrder string `json:"date_order,omitempty"`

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

const noTimeColumn = "none"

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
	if o.DateOrder != "" && o.DateOrder != dayFirst && o.DateOrder != monthFirst {
		return fmt.Errorf("--date-order is %q; it must be %s or %s", o.DateOrder, dayFirst, monthFirst)
	}
	_, zoneErr := newClock(o)
	_, untilErr := o.end()
	_, whereErr := parseConditions(o)
	return cmp.Or(zoneErr, untilErr, whereErr)
}
