package model

import (
	"slices"
	"strings"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/weights"
)

// Description is a summary of a model.
type Description struct {
	ID         string       `json:"id"` // a hash of the contents, which replies carry
	Format     int          `json:"format"`
	Config     Config       `json:"config"`
	Provenance Provenance   `json:"provenance"`
	Signals    *Signals     `json:"signals,omitempty"` // of a ranker
	Actions    []ActionInfo `json:"actions,omitempty"` // that a retrieval model reads
	Calls      []string     `json:"calls"`             // which of "recommend", "score", "embed" and "similar" it answers
	Items      int          `json:"items"`
	Retired    int          `json:"retired,omitempty"`   // of the items
	Untrained  int          `json:"untrained,omitempty"` // of the items: those that the network has had no event of
	Blend      *BlendInfo   `json:"blend,omitempty"`
	Columns    []Column     `json:"columns,omitempty"` // of the catalogue
	Labelled   bool         `json:"labelled"`
	Parameters int          `json:"parameters"`
	Tensors    []TensorInfo `json:"tensors"`
	FP8Layers  []string     `json:"fp8_layers"`  // the linear layers that are FP8
	WideLayers []string     `json:"wide_layers"` // the others, which a GPU runs in bf16
}

// Column describes one attribute of a model's items.
type Column struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`             // "category", "tags", "text", "number", "vector", "boolean" or "date"
	Learnt bool   `json:"learnt"`           // whether the network reads it; rules can use any column
	Filled int    `json:"filled"`           // the items that have a value
	Values int    `json:"values,omitempty"` // the distinct ones of a category or of tags
	Dim    int    `json:"dim,omitempty"`    // of a vector
}

// BlendInfo describes a model's blend.
type BlendInfo struct {
	CountedThrough int64 `json:"counted_through,omitempty"` // the newest time in its counts
	// Keep and Drop say what serves each [Seen]: "fitted", a rule that did better or a step towards one, or "unfitted".
	Keep string `json:"keep"`
	Drop string `json:"drop"`
}

// Signals is a ranker's feature schema: what it reads besides items and times, and what it predicts.
type Signals struct {
	Actions   []string       `json:"actions"` // sorted; none if its log had no action column
	Contexts  []Context      `json:"contexts,omitempty"`
	Tasks     []Task         `json:"tasks"`
	Retriever *RetrieverInfo `json:"retriever,omitempty"` // if it was trained for one, and so can be in a [Chain]
}

// RetrieverInfo describes a ranker's place in a [Chain].
type RetrieverInfo struct {
	ID         string `json:"id"`         // of the retriever that it was first trained for
	Candidates int    `json:"candidates"` // how many of a retriever's best items it reorders
	// The ranker's term is the sum of these times the logarithms of its predictions of the task "chosen" and of its first task.
	// They are 0 if it did not surely improve on the retriever.
	ChosenWeight float32 `json:"chosen_weight"`
	TaskWeight   float32 `json:"task_weight"`
	// These likewise weigh its tallies: of which items have lately followed which, and of how often each item's events were good.
	LiftWeight float32 `json:"lift_weight,omitempty"`
	RateWeight float32 `json:"rate_weight,omitempty"`
}

// Context is a category that a ranker's requests may give, such as the device, with its known values.
type Context struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// Task is one thing that a ranker predicts.
type Task struct {
	Name       string   `json:"name"`
	Actions    []string `json:"actions,omitempty"` // that make a binary task true
	Regression bool     `json:"regression,omitempty"`
	Column     string   `json:"column,omitempty"`    // of a regression's numbers; if empty, the action is the number
	Mean       float64  `json:"mean"`                // of the labels in training
	Deviation  float64  `json:"deviation,omitempty"` // likewise, in a regression
}

func signalsOf(schema *features.Schema) *Signals {
	if schema = schema.Clone(); schema == nil {
		return nil
	}
	signals := &Signals{Actions: schema.Actions}
	if r := schema.Retriever; r != nil {
		signals.Retriever = &RetrieverInfo{r.ID, r.Candidates, r.Chosen, r.Task, r.Lift, r.Rate}
	}
	for _, context := range schema.Contexts {
		signals.Contexts = append(signals.Contexts, Context(context))
	}
	for _, task := range schema.Tasks {
		signals.Tasks = append(signals.Tasks, Task(task))
	}
	return signals
}

// TensorInfo describes one parameter.
type TensorInfo struct {
	Name  string `json:"name"`
	DType string `json:"dtype"` // "f32", "bf16" or "fp8"
	Shape []int  `json:"shape"`
}

// typeName is the name that users know a stored type by.
func typeName(dtype weights.DType) string {
	if dtype == weights.E4M3 {
		return "fp8"
	}
	return strings.ToLower(string(dtype))
}

// Describe returns a summary of the model.
func (s *Snapshot) Describe() Description {
	vocabulary, network := s.file.Vocabulary, s.file.Network()
	d := Description{
		ID: s.file.Weights.ID, Format: s.file.Format, Config: s.config, Provenance: s.provenance, Signals: signalsOf(s.file.Schema),
		Calls: handlersOf(network).names(), Items: vocabulary.Len(), Retired: vocabulary.Retired, Labelled: vocabulary.Labels != nil,
		FP8Layers: []string{}, WideLayers: []string{}, Actions: describeActions(s.file.Actions),
	}
	if b := s.file.Blend; b != nil {
		d.Blend = &BlendInfo{CountedThrough: b.Counts.Time, Keep: b.Keep.Choice, Drop: b.Drop.Choice}
	}
	for _, c := range s.file.Catalogue.All() {
		d.Columns = append(d.Columns, Column{c.Name, string(c.Kind), c.Learnt, c.Filled(), len(c.Values), c.Dim})
	}
	for _, untrained := range vocabulary.Untrained {
		if untrained {
			d.Untrained++
		}
	}
	for _, p := range network.Params {
		d.Parameters += p.Len()
		d.Tensors = append(d.Tensors, TensorInfo{Name: p.Name, DType: typeName(s.file.Weights.Tensors[p.Name].DType), Shape: p.Shape()})
	}
	for _, linear := range network.Linears {
		if linear.FP8 {
			d.FP8Layers = append(d.FP8Layers, arch.LayerName(linear))
		} else {
			d.WideLayers = append(d.WideLayers, arch.LayerName(linear))
		}
	}
	return d.clone()
}

// clone returns a copy that a caller may change, but for its Signals.
func (d Description) clone() Description {
	if d.Provenance.Report = slices.Clone(d.Provenance.Report); d.Blend != nil {
		d.Blend = new(*d.Blend)
	}
	d.Provenance.Log, d.Calls, d.Columns = slices.Clone(d.Provenance.Log), slices.Clone(d.Calls), slices.Clone(d.Columns)
	d.Actions = slices.Clone(d.Actions)
	d.FP8Layers, d.WideLayers, d.Tensors = slices.Clone(d.FP8Layers), slices.Clone(d.WideLayers), slices.Clone(d.Tensors)
	for i := range d.Tensors {
		d.Tensors[i].Shape = slices.Clone(d.Tensors[i].Shape)
	}
	return d
}
