// Package jsonl reads logs that have a JSON object on each line.
package jsonl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"sync"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

const (
	// keyLines is how far keys are looked for: an exporter may leave out those that are null.
	keyLines = 4096

	batchLines = 4096
	batchBytes = 256 << 10
	// Events are added on one goroutine, which a few parsers keep busy.
	maxBatches = 6
	// A parsed line takes many times its size, so a line this long waits alone and its buffers are not kept.
	longBytes = maxBatches * batchBytes
)

// start does not take an id such as {3F25-04E0}, or a title in brackets, for JSON.
var start = regexp.MustCompile(`^(\[\s*)?\{\s*(["'}]|$)|^\[$`)

// Recognise looks past a stray first line, so that the error is about that line.
func Recognise(first [][]byte) bool {
	rows := scan.Filled(first)
	return slices.ContainsFunc(rows[:min(len(rows), 2)], func(line []byte) bool { return start.Match(scan.Trim(line)) })
}

// Read gives the sink a record for each line.
func Read(ctx context.Context, lines *scan.Lines, options schema.Options, sink schema.Sink) error {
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
	fields := make([]schema.Field, len(names))
	return eachRecord(ctx, lines, wanted, func(found []schema.Field, line int) error {
		for i, column := range used {
			fields[column] = found[i]
		}
		return sink.AddFields(fields, line)
	})
}

// eachRecord visits the wanted fields of the remaining lines in order, while other goroutines parse the lines ahead.
func eachRecord(ctx context.Context, lines *scan.Lines, wanted []string, visit func(found []schema.Field, line int) error) error {
	var (
		queue       []*lineBatch
		queuedBytes int
		spare       *lineBatch
		end         error // is reported after the lines before it
	)
	defer func() {
		for _, batch := range queue {
			batch.parsing.Wait()
		}
	}()
	depth := min(2*runtime.GOMAXPROCS(0), maxBatches)
	for ctx.Err() == nil {
		for ; end == nil && len(queue) < depth && queuedBytes < longBytes; spare = nil {
			if spare == nil {
				spare = &lineBatch{records: newRecords(wanted)}
			}
			end = spare.fill(lines)
			spare.parsing.Go(spare.parse)
			queue, queuedBytes = append(queue, spare), queuedBytes+len(spare.lines.Bytes)
		}
		if len(queue) == 0 && errors.Is(end, io.EOF) {
			return nil
		} else if len(queue) == 0 {
			return end
		}
		batch := queue[0]
		queue, queuedBytes = queue[1:], queuedBytes-len(batch.lines.Bytes)
		if err := batch.each(visit); err != nil {
			return err
		}
		if len(batch.lines.Bytes) < longBytes {
			spare = batch
		}
	}
	return ctx.Err()
}

// lineBatch is a run of lines that one goroutine parses.
type lineBatch struct {
	lines   scan.Texts
	numbers []int // of the lines
	parsing sync.WaitGroup
	records *records
	failure error // of the line after the last record
}

// fill takes the next lines that are not empty.
func (b *lineBatch) fill(lines *scan.Lines) error {
	b.lines.Reset()
	b.numbers = b.numbers[:0]
	for range batchLines {
		line, err := lines.Next()
		if err != nil {
			return err
		}
		if line = scan.Trim(line); len(line) > 0 {
			b.lines.Add(line)
			b.numbers = append(b.numbers, lines.Number)
		}
		if len(b.lines.Bytes) >= batchBytes {
			break
		}
	}
	return nil
}

func (b *lineBatch) parse() {
	b.records.reset()
	for i := 0; i < len(b.numbers) && b.failure == nil; i++ {
		b.failure = b.records.add(b.lines.At(i))
	}
}

func (b *lineBatch) each(visit func(found []schema.Field, line int) error) error {
	b.parsing.Wait()
	for i, line := range b.numbers {
		err := b.failure
		if i < b.records.len() {
			err = visit(b.records.at(i), line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	return nil
}
