package jsonl

import (
	"context"
	"fmt"
	"slices"

	"github.com/valyala/fastjson"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// maxItemKeys bounds the columns of a table of items, each of which takes memory for every row.
const maxItemKeys = 1024

// ReadItems gives the sink a record for each line of a table of items. A key that a line lacks has no Values, and a null has an
// empty one. The rarest attribute counts, so the sink is started again whenever a line has a key that is new.
func ReadItems(ctx context.Context, lines *scan.Lines, options schema.Options, sink schema.Sink) error {
	var names [][]byte
	var fields []schema.Field
	var text []byte
	columns, started := map[string]int{}, 0
	keys := flattener{keepsEmpty: true, leaf: func(path []byte, value *fastjson.Value, element int) error {
		column, known := columns[string(path)]
		switch {
		case value.Type() == fastjson.TypeArray:
			return nil // a list inside a list is no attribute
		case !known && len(names) == maxItemKeys:
			return fmt.Errorf("the items have more than the limit of %d keys", maxItemKeys)
		case !known:
			column, columns[string(path)] = len(names), len(names)
			names, fields = append(names, slices.Clone(path)), append(fields, schema.Field{})
		}
		f, start := &fields[column], len(text)
		if len(f.Values) > max(element, 0) {
			return fmt.Errorf("the key %s is there twice", scan.Excerpt(path))
		}
		text = appendValue(text, value)
		f.Values, f.IsList = append(f.Values, text[start:]), element != notInList
		return nil
	}}
	return lines.Each(ctx, func(line []byte) error {
		if line = scan.Trim(line); len(line) == 0 {
			return nil
		}
		for column := range fields {
			fields[column] = schema.Field{Values: fields[column].Values[:0]}
		}
		if text = text[:0]; options.OnlyLabels && started == 0 { // the first line may lack a label
			ahead, _ := lines.Peek(keyLines)
			for _, later := range scan.Filled(ahead) {
				if later = scan.Trim(later); len(later) > 0 {
					_ = keys.flatten(later) // its turn will come
				}
				clear(fields)
			}
		}
		if err := keys.flatten(line); err != nil {
			return err
		}
		if len(names) > started || started == 0 {
			layout := options.NewLayout("line", names, len(names), nil)
			if err := options.Assign(layout); err != nil {
				return err
			}
			sink.Start(layout)
			started, options.Item.Given = len(names), layout.RawName(layout.Item)
		}
		return sink.AddFields(fields, lines.Number)
	})
}
