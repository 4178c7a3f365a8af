// Package jsonl reads logs that have a JSON object on each line.
package jsonl

import (
	"context"
	"regexp"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// keyLines is how far keys are looked for: an exporter may leave out those that are null.
const keyLines = 4096

// start does not take an id such as {3F25-04E0}, or a title in brackets, for JSON.
var start = regexp.MustCompile(`^(\[\s*)?\{\s*(["'}]|$)|^\[$`)

// Recognise looks past a stray first line, so that the error is about that line.
func Recognise(first [][]byte) bool {
	rows := scan.Filled(first)
	return slices.ContainsFunc(rows[:min(len(rows), 2)], func(line []byte) bool { return start.Match(scan.Trim(line)) })
}

// Read gives the sink parts that have a record for each line.
func Read(lines *scan.Lines, options schema.Options, sink schema.PartSink) error {
	first, err := lines.Peek(keyLines)
	if err != nil {
		return err
	}
	names, samples, err := findColumns(first)
	if err != nil {
		return err
	}
	options, isExport := options.ForKeys(names)
	layout := options.NewLayout("line", names, len(names), func(column int) [][]byte { return samples[column] })
	layout.IsExport = isExport
	if err := options.Assign(layout); err != nil {
		return err
	}
	sink.Start(layout)
	used := layout.Used()
	wanted := make([]string, len(used))
	for i, column := range used {
		wanted[i] = string(names[column])
	}
	return schema.AddRanges(lines, sink, func(ctx context.Context, lines *scan.Lines, records schema.BatchSink) error {
		record := newRecord(wanted, used, len(names))
		return lines.Each(ctx, func(line []byte) error {
			if line = scan.Trim(line); len(line) == 0 {
				return nil
			}
			if err := record.parse(line); err != nil {
				return err
			}
			return records.AddFields(record.fields, lines.Number)
		})
	})
}
