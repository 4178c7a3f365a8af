package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/valyala/fastjson"
)

const (
	// jsonSampleLines is how far keys are looked for: an exporter may leave out those that are null.
	jsonSampleLines = 4096
	maxJSONKeys     = 1 << 16
)

// jsonRecords flattens objects: {"user":{"id":7},"history":[{"item":"a"}]} has
// the column user.id, and the list history.item.
type jsonRecords struct {
	parser  fastjson.Parser
	names   [][]byte
	columns map[string]int // while learning all names; then only those that are used
	learns  bool

	fields []field
	path   []byte
	text   []byte // of the record's numbers
}

// readJSONLines reads a file that has an object on each line.
func (r *reader) readJSONLines(ctx context.Context, lines *lines) error {
	first, err := lines.peek(jsonSampleLines)
	if err != nil {
		return err
	}
	records := jsonRecords{columns: map[string]int{}, learns: true}
	for i, line := range first {
		if line = trim(line); len(line) > 0 {
			if err := records.parse(line); err != nil {
				return fmt.Errorf("line %d: %w", i+1, err)
			}
		}
	}
	layout, err := layoutOf(records.names, rolesOf(r.options, r.conditions))
	if err != nil {
		return err
	}
	r.start(layout, "line")
	records.learns = false
	clear(records.columns)
	for _, column := range r.used {
		records.columns[string(records.names[column])] = column
	}
	return lines.each(ctx, func(line []byte) error {
		if line = trim(line); len(line) == 0 {
			return nil
		}
		for _, column := range r.used {
			records.fields[column] = field{values: records.fields[column].values[:0]}
		}
		if err := records.parse(line); err != nil {
			return err
		}
		return r.addFields(records.fields, lines.number)
	})
}

func (j *jsonRecords) parse(line []byte) error {
	if line[0] == '[' || string(line) == "{" {
		return errors.New("a JSON log has one whole object on each line; jq -c '.[]' makes that of an array")
	}
	value, err := j.parser.ParseBytes(line)
	if err != nil || value.Type() != fastjson.TypeObject {
		return fmt.Errorf("%s is not one whole JSON object", excerpt(line))
	}
	j.text = j.text[:0]
	return j.visit(value, 0, absent)
}

// visit stores what lies under the first pathLen bytes of the path. Inside an array, element is the index in it.
func (j *jsonRecords) visit(value *fastjson.Value, pathLen, element int) (err error) {
	switch value.Type() {
	case fastjson.TypeObject:
		value.GetObject().Visit(func(key []byte, inner *fastjson.Value) {
			if j.path = j.path[:pathLen]; pathLen > 0 {
				j.path = append(j.path, '.')
			}
			if j.path = append(j.path, key...); err == nil && len(j.path) <= maxIDBytes {
				err = j.visit(inner, len(j.path), element)
			}
		})
		return err
	case fastjson.TypeArray:
		if _, used := j.columns[string(j.path[:pathLen])]; element != absent {
			if used && !j.learns {
				return fmt.Errorf("%s is a list inside a list", excerpt(j.path[:pathLen]))
			}
			return nil
		}
		elements := value.GetArray()
		for i, inner := range elements {
			if err := j.visit(inner, pathLen, i); err != nil {
				return err
			}
		}
		return nil
	}
	column, known := j.columns[string(j.path[:pathLen])]
	switch {
	case j.learns && !known && len(j.names) < maxJSONKeys:
		j.columns[string(j.path[:pathLen])] = len(j.names)
		j.names, j.fields = append(j.names, bytes.Clone(j.path[:pathLen])), append(j.fields, field{})
	case !j.learns && known:
		return j.store(&j.fields[column], value, pathLen, element)
	}
	return nil
}

func (j *jsonRecords) store(f *field, value *fastjson.Value, pathLen, element int) error {
	if len(f.values) > max(element, 0) {
		return fmt.Errorf("the key %s is there twice", excerpt(j.path[:pathLen]))
	}
	for len(f.values) < element { // earlier elements lacked the key
		f.values = append(f.values, nil)
	}
	var text []byte
	switch value.Type() {
	case fastjson.TypeNull:
	case fastjson.TypeString:
		text = trim(value.GetStringBytes())
	default: // a number keeps its digits
		start := len(j.text)
		j.text = value.MarshalTo(j.text)
		if text = j.text[start:]; string(text) == "NaN" { // Python's missing value
			text = nil
		}
	}
	f.values, f.isList = append(f.values, text), element != absent
	return nil
}
