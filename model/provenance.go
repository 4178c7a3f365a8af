package model

import "encoding/json"

// Provenance says what a model was trained on, or that it was imported.
type Provenance struct {
	Source string `json:"source"` // "trained" or "imported"
	// Log is how the training log was read: the JSON of its dataset.Options.
	Log            json.RawMessage `json:"log,omitempty"`
	Holdout        string          `json:"holdout,omitempty"`
	Timed          bool            `json:"timed"`                     // whether its events had times
	LogStart       int64           `json:"log_start,omitempty"`       // the log's oldest time, in Unix seconds
	TrainedThrough int64           `json:"trained_through,omitempty"` // the newest time trained on
	Seen           Seen            `json:"seen"`
	Precision      string          `json:"precision,omitempty"` // what training computed in: "f32", "bf16" or "fp8"
	Users          int             `json:"users,omitempty"`
	Events         int             `json:"events,omitempty"`
	Steps          int64           `json:"steps,omitempty"`
	BestEpoch      int             `json:"best_epoch,omitempty"` // as early stopping chose it
	// Report is the JSON of the train.Report that the hold-out "auto" gave for this model, or for an ancestor, before it learnt those events.
	Report json.RawMessage `json:"report,omitempty"`
	// RowIDs marks an import whose item ids are only the row numbers of its table.
	RowIDs bool `json:"row_ids,omitempty"`

	// From is the id of the model that this one was fine-tuned from.
	From string `json:"from,omitempty"`
	// Since is the oldest time that fine-tuning predicted; 0 if it took all events, or the log has no times.
	Since int64 `json:"since,omitempty"`
	// InheritedThrough is the newest time at which an earlier model may have been trained on what Holdout holds out.
	InheritedThrough int64 `json:"inherited_through,omitempty"`
	// UnrecordedThrough is the time that an ancestor without a record of its events was trained through.
	UnrecordedThrough int64 `json:"unrecorded_through,omitempty"`
}
