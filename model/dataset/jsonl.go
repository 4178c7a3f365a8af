package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
)

const (
	// jsonSampleLines is how far keys are looked for: an exporter may leave out those that are null.
	jsonSampleLines = 4096

	jsonBatchLines = 4096
	jsonBatchBytes = 256 << 10
	// Events are added on one goroutine, which a few parsers keep busy.
	maxJSONBatches = 6
	// A parsed line takes many times its size, so a line this long waits alone and its buffers are not kept.
	longJSONBytes = maxJSONBatches * jsonBatchBytes
)

// readJSONLines reads a file that has an object on each line.
func (r *reader) readJSONLines(ctx context.Context, lines *lines) error {
	first, err := lines.peek(jsonSampleLines)
	if err != nil {
		return err
	}
	names, err := jsonKeys(first)
	if err != nil {
		return err
	}
	layout, err := layoutOf(names, rolesOf(r.options, r.conditions))
	if err != nil {
		return err
	}
	r.start(layout, "line")
	wanted := make([]string, len(r.used))
	for i, column := range r.used {
		wanted[i] = string(names[column])
	}
	fields := make([]field, len(names))
	return eachJSONRecord(ctx, lines, wanted, func(found []field, line int) error {
		for i, column := range r.used {
			fields[column] = found[i]
		}
		return r.addFields(fields, line)
	})
}

// eachJSONRecord visits the wanted fields of the remaining lines in order, while other goroutines parse the lines ahead.
func eachJSONRecord(ctx context.Context, lines *lines, wanted []string, visit func(found []field, line int) error) error {
	var (
		queue       []*jsonBatch
		queuedBytes int
		spare       *jsonBatch
		end         error // is reported after the lines before it
	)
	defer func() {
		for _, batch := range queue {
			batch.parsing.Wait()
		}
	}()
	depth := min(2*runtime.GOMAXPROCS(0), maxJSONBatches)
	for ctx.Err() == nil {
		for ; end == nil && len(queue) < depth && queuedBytes < longJSONBytes; spare = nil {
			if spare == nil {
				spare = &jsonBatch{records: newJSONRecords(wanted)}
			}
			end = spare.fill(lines)
			spare.parsing.Go(spare.parse)
			queue, queuedBytes = append(queue, spare), queuedBytes+len(spare.lines.bytes)
		}
		if len(queue) == 0 && errors.Is(end, io.EOF) {
			return nil
		} else if len(queue) == 0 {
			return end
		}
		batch := queue[0]
		queue, queuedBytes = queue[1:], queuedBytes-len(batch.lines.bytes)
		if err := batch.each(visit); err != nil {
			return err
		}
		if len(batch.lines.bytes) < longJSONBytes {
			spare = batch
		}
	}
	return ctx.Err()
}

// jsonBatch is a run of lines that one goroutine parses.
type jsonBatch struct {
	lines   texts
	numbers []int // of the lines
	parsing sync.WaitGroup
	records *jsonRecords
	failure error // of the line after the last record
}

// fill takes the next lines that are not empty.
func (b *jsonBatch) fill(lines *lines) error {
	b.lines.reset()
	b.numbers = b.numbers[:0]
	for range jsonBatchLines {
		line, err := lines.next()
		if err != nil {
			return err
		}
		if line = trim(line); len(line) > 0 {
			b.lines.add(line)
			b.numbers = append(b.numbers, lines.number)
		}
		if len(b.lines.bytes) >= jsonBatchBytes {
			break
		}
	}
	return nil
}

func (b *jsonBatch) parse() {
	b.records.reset()
	for i := 0; i < len(b.numbers) && b.failure == nil; i++ {
		b.failure = b.records.add(b.lines.at(i))
	}
}

func (b *jsonBatch) each(visit func(found []field, line int) error) error {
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
