package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/transducer/transducer/internal/mounts"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/weights"
)

type inspectCommand struct {
	JSON  bool   `xor:"form" help:"Print one JSON object."`
	DOT   bool   `xor:"form" name:"dot" help:"Print the model's graph for Graphviz."`
	Model string `arg:"" help:"The model file. Its checksums are verified."`
}

func (c *inspectCommand) Help() string {
	return "Example: infer inspect --dot shop.model | dot -Tsvg > shop.svg"
}

type inspection struct {
	model.Description
	FileBytes  int64 `json:"file_bytes"`
	Compressed bool  `json:"compressed"`
}

func readHeader(files mounts.Table, path string) (*weights.Header, error) {
	file, err := files.OpenAt(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return weights.ReadHeaderFrom(file, info.Size())
}

func (c *inspectCommand) Run(ctx context.Context, console *console) error {
	files := anywhere(ctx)
	snapshot, err := readModelFrom(files, c.Model)
	if err != nil {
		return err
	}
	if c.DOT {
		return snapshot.WriteDOT(console.out)
	}
	header, err := readHeader(files, c.Model)
	if err != nil {
		return err
	}
	about := inspection{Description: snapshot.Describe(), FileBytes: header.Size}
	stored := map[string]weights.Entry{}
	for _, entry := range header.Tensors {
		stored[entry.Name] = entry
		about.Compressed = about.Compressed || entry.Coding != "plain"
	}
	if c.JSON {
		return console.printJSON(about)
	}
	var p page
	about.describe(&p)
	p.linef("\ntensor\ttype\tshape\tstored")
	for _, tensor := range about.Tensors {
		shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(tensor.Shape), "[]"), " ", " x ")
		p.linef("%s\t%s\t%s\t%s", tensor.Name, tensor.DType, shape, byteSize(stored[tensor.Name].StoredBytes))
	}
	return console.print(&p)
}

func (about inspection) describe(p *page) {
	config, origin := about.Config, about.Provenance
	coding, items := "plain", fmt.Sprint(about.Items)
	if about.Compressed {
		coding = "compressed"
	}
	if about.Labelled {
		items += ", with labels"
	}
	if about.Retired > 0 {
		items += fmt.Sprintf(", %d of them retired", about.Retired)
	}
	if about.Untrained > 0 {
		items += fmt.Sprintf(", %d of them not trained on", about.Untrained)
	}
	if origin.RowIDs {
		items += ", named by row number"
	}
	p.linef("model\t%s", about.ID)
	p.linef("file\t%s, %s, format %d", byteSize(about.FileBytes), coding, about.Format)
	p.linef("architecture\t%s: dim %d, blocks %d, heads %d of size %d, max-len %d",
		config.Architecture, config.Dim, config.Blocks, config.Heads, config.HeadSize, config.MaxLen)
	if config.KeyHeads > 0 {
		p.linef("key heads\t%d", config.KeyHeads)
	}
	if config.FeedForward > 0 {
		p.linef("feed-forward width\t%d", config.FeedForward)
	}
	if about.Signals != nil {
		describeSignals(p, about.Signals)
	}
	describeActions(p, about.Actions)
	p.linef("parameters\t%d", about.Parameters)
	p.linef("items\t%s", items)
	for _, column := range about.Columns {
		use := "for rules"
		if column.Learnt {
			use = "learnt from"
		}
		p.linef("column %s\t%s, %s; %d items have it", printable(column.Name), column.Kind, use, column.Filled)
	}
	p.linef("seen items\t%s", cmp.Or(origin.Seen, model.SeenDrop))
	if b := about.Blend; b != nil {
		p.linef("blend\tfor keep, %s; for drop, %s", printable(b.Keep), printable(b.Drop))
		if origin.Timed {
			p.linef("counted through\t%s", time.Unix(b.CountedThrough, 0).UTC().Format(time.RFC3339))
		}
	}
	p.linef("source\t%s", origin.Source)
	if origin.From != "" {
		p.linef("fine-tuned from\t%s", origin.From)
	}
	if origin.Since != 0 {
		p.linef("on events since\t%s", time.Unix(origin.Since, 0).UTC().Format(time.RFC3339))
	}
	if origin.BestEpoch > 0 {
		p.linef("best epoch\t%d", origin.BestEpoch)
	}
	if origin.Steps > 0 {
		loss := fmt.Sprint("negatives ", config.Negatives)
		if config.Loss != "" && config.Loss != "sampled" {
			loss = "loss " + config.Loss
		}
		p.linef("training\t%d steps in %s on %d events of %d users", origin.Steps, origin.Precision, origin.Events, origin.Users)
		p.linef("settings\tepochs %d, batch %d, rate %g, dropout %g, %s, seed %d",
			config.Epochs, config.Batch, config.Rate, config.Dropout, loss, config.Seed)
		p.linef("hold-out\t%s", origin.Holdout)
		if origin.Timed {
			p.linef("trained through\t%s", time.Unix(origin.TrainedThrough, 0).UTC().Format(time.RFC3339))
		}
		if len(origin.Log) > len("{}") {
			p.linef("log options\t%s", logOptions(origin.Log))
		}
	}
	p.linef("FP8 layers\t%s", cmp.Or(strings.Join(about.FP8Layers, ", "), "none"))
	if len(about.WideLayers) > 0 {
		p.linef("other linear layers\t%s (bf16 on a GPU)", strings.Join(about.WideLayers, ", "))
	}
}

func describeActions(p *page, actions []model.ActionInfo) {
	var all, predicted, unseen []string
	for _, action := range actions {
		if all = append(all, action.Name); action.Predicted {
			predicted = append(predicted, action.Name)
		} else if !action.Seen {
			unseen = append(unseen, action.Name)
		}
	}
	if all != nil {
		p.linef("actions\t%s", printable(all...))
		p.linef("predicted actions\t%s", printable(predicted...))
	}
	if unseen != nil {
		p.linef("not seen after\t%s", printable(unseen...))
	}
}

func describeSignals(p *page, signals *model.Signals) {
	tasks := signals.Tasks
	if r := signals.Retriever; r != nil {
		tasks = tasks[:len(tasks)-1]
		p.linef("retriever\t%s, or one of its kind; it reorders the best %d", printable(r.ID), r.Candidates)
		p.linef("weights in a chain\t%g for chosen, %g for the first task, %g for the lift, %g for the rate", r.ChosenWeight, r.TaskWeight, r.LiftWeight, r.RateWeight)
	}
	for _, task := range tasks {
		if task.Regression {
			p.linef("task %s\tthe number in %s; mean %.4g, deviation %.4g", task.Name, cmp.Or(printable(task.Column), "the action"), task.Mean, task.Deviation)
		} else {
			p.linef("task %s\ttrue for %s; %.1f%% in training", task.Name, cmp.Or(printable(task.Actions...), "any event"), 100*task.Mean)
		}
	}
	p.linef("actions\t%s", cmp.Or(printable(signals.Actions...), "none"))
	for _, context := range signals.Contexts {
		p.linef("context %s\t%d values", printable(context.Name), len(context.Values))
	}
}

// printable lists texts from a log, and quotes those that a terminal would obey.
func printable(texts ...string) string {
	texts = slices.Clone(texts)
	for i, text := range texts {
		if strings.ContainsFunc(text, unicode.IsControl) {
			texts[i] = strconv.Quote(text)
		}
	}
	return strings.Join(texts, ", ")
}

// logOptions gives conditions as they were typed, and only the start of a long list of items.
func logOptions(stored []byte) string {
	const mostItems = 5
	options, err := dataset.Remembered(stored)
	if err != nil {
		return fmt.Sprintf("%q", stored)
	}
	if more := len(options.DropItems) - mostItems; more > 0 {
		options.DropItems = append(options.DropItems[:mostItems], fmt.Sprintf("and %d more", more))
	}
	var text strings.Builder
	_ = jsonEncoder(&text).Encode(options) // they came from JSON
	return strings.TrimSpace(text.String())
}
